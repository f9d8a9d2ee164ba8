// Builds the HTML report, with a function for each section of the page.

#include "watch/report.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "runtime/base/clock.h"
#include "trial/restarts.h"
#include "trial/rows.h"
#include "watch/chart.h"
#include "watch/curves.h"
#include "watch/logger.h"
#include "watch/report_samples.h"
#include "watch/report_style.h"

namespace sluice {
namespace {

struct Plot {
  std::string title;
  Curves::Key key;
};

std::vector<Plot> usual_plots() {
  using enum Series;
  return {{"Reward", {kTrain, "reward"}},
          {"Evaluation reward", {kEval, "reward"}},
          {"Loss", {kTrain, "loss"}},
          {"Evaluation loss", {kEval, "loss"}},
          {"KL divergence to the teacher", {kTrain, "teacher_kl"}},
          {"KL divergence from the starting model", {kTrain, "kl"}},
          {"Entropy", {kTrain, "entropy"}},
          {"Share of samples cut off", {kTrain, "truncated"}},
          {"Groups whose rewards were all equal", {kTrain, "uniform_groups"}},
          {"Log-prob gap between sampler and learner", {kTrain, "logprob_gap"}},
          {"Completion length, in tokens", {kTrain, "completion_length"}},
          {"Episode length", {kTrain, "episode_length"}},
          {"Staleness", {kTrain, "staleness"}},
          {"Gradient norm", {kTrain, "grad_norm"}},
          {"Seconds a step", {kTrain, "step_time"}}};
}

constexpr std::array kTimeParts{"learning", "generating", "scoring", "publishing", "waiting"};
constexpr std::size_t kRestartsShown = 100;

struct Shown {
  ReportedTrial trial;
  std::string name;
  Curves curves;
  Html label;  // The trial's name, preceded by a sample of its line style.
};

// Compares the means of the first and last tenths of the points, because single steps are noisy.
std::string first_to_last(const std::vector<Point>& points) {
  const auto mean = [](std::span<const Point> part) {
    double sum = 0;
    for (const Point& point : part) sum += point.value;
    return fmt::format("{:.3g}", sum / static_cast<double>(part.size()));
  };
  if (points.size() < 2) return points.empty() ? "" : mean(points);
  const auto tenth = divide_rounding_up<std::size_t>(points.size(), 10);
  return mean(std::span(points).first(tenth)) + " → " + mean(std::span(points).last(tenth));
}

Html overview(const std::vector<Shown>& all) {
  Html rows;
  for (const auto& [trial, name, curves, label] : all) {
    rows += Html("<tr><td>{}<td>{}<td>{}<td>{}<td>{}", label, trial.state, curves.last_step().value,
                 first_to_last(curves.points({Series::kTrain, "reward"})),
                 first_to_last(curves.points({Series::kEval, "reward"})));
    if (!trial.cause.empty()) rows += Html(R"(<tr><td colspan="5"><pre>{}</pre>)", trial.cause);
  }
  return Html("<table><tr><th>Trial<th>State<th>Steps<th>Reward<th>Evaluation reward{}</table>",
              rows);
}

Html diagnoses(const std::vector<Shown>& all) {
  Html items;
  for (const Shown& each : all) {
    for (const auto& [cause, finding, remedy] : each.trial.diagnoses)
      items += Html("<div class=diagnosis><p><b>{}</b></p><p>{}</p><p>{}</p></div>", each.name,
                    finding, remedy);
  }
  return items.markup().empty() ? items : Html("<h2>Diagnosis</h2>{}", items);
}

// Individual rewards get charts only if there are several, since a lone reward would repeat the
// main reward chart.
Html charts(const std::vector<Shown>& all, std::vector<Plot> plots) {
  std::set<Curves::Key> rewards;
  for (const Shown& each : all) {
    if (each.curves.rewards().size() > 1)
      rewards.insert(each.curves.rewards().begin(), each.curves.rewards().end());
  }
  // They follow the curves of the training and the held-out reward.
  for (auto place = plots.begin() + 2; const Curves::Key& key : rewards)
    place = plots.insert(place, {key.second, key}) + 1;
  Html figures;
  for (const auto& [title, key] : plots) {
    std::vector<Line> lines;
    lines.reserve(all.size());
    for (const Shown& each : all) lines.push_back({each.name, each.curves.points(key)});
    if (std::ranges::all_of(lines, [](const Line& line) { return line.points.empty(); })) continue;
    figures += Html("<figure><figcaption>{}</figcaption>{}</figure>", title, chart_of(lines));
  }
  return figures;
}

Html time_spent(const std::vector<Shown>& all) {
  Html rows;
  for (const Shown& each : all) {
    const double total = each.curves.seconds("step");
    if (total <= 0) continue;
    Html bar;
    Html shares;
    for (std::size_t i = 0; i < kTimeParts.size(); ++i) {
      const double share = 100 * each.curves.seconds(kTimeParts[i]) / total;
      bar += Html(R"(<i class="t{}" style="width:{:.2f}%"></i>)", i, share);
      shares += Html("<td>{:.0f}%", share);
    }
    rows += Html(R"(<tr><td>{}<td>{}<td class="bar"><div>{}</div>{})", each.label,
                 rough_time(total), bar, shares);
  }
  if (rows.markup().empty()) return rows;
  Html head("<tr><th>Trial<th>Time<th>");
  for (std::size_t i = 0; i < kTimeParts.size(); ++i)
    head += Html(R"(<th><i class="swatch t{}"></i>{})", i, kTimeParts[i]);
  return Html("<h2>Where the time went</h2><table>{}{}</table>", head, rows);
}

// Tabulates each setting in which some trial differs from the default.
Html settings(const std::vector<Shown>& all) {
  std::map<std::string, std::string> changed;  // The default of each such key.
  Html rows("<tr><th>");
  for (const Shown& each : all) {
    rows += Html("<th>{}", each.label);
    for (const auto& [key, usual] : each.trial.defaults) {
      const SettingTexts& own = each.trial.settings;
      if (own.contains(key) && own.at(key) != usual) changed.emplace(key, usual);
    }
  }
  rows += Html("<th>Default");
  for (const auto& [key, usual] : changed) {
    rows += Html("<tr><td>{}", key);
    for (const Shown& each : all) {
      const SettingTexts& own = each.trial.settings;
      rows += Html("<td><pre>{}</pre>", own.contains(key) ? own.at(key) : "");
    }
    rows += Html("<td><pre>{}</pre>", usual);
  }
  return Html("<h2>Settings</h2><table>{}</table>", rows);
}

Html restarts(const std::vector<ReportedTrial>& trials) {
  Html rows;
  for (const ReportedTrial& trial : trials) {
    const std::vector<Restart> all = read_restarts(trial.folder);
    const std::size_t left_out = all.size() - std::min(all.size(), kRestartsShown);
    const std::string name = trial.folder.name();
    if (left_out > 0)
      rows +=
          Html("<tr><td>{}<td><td><td>{} earlier ones are in logs/restarts.jsonl", name, left_out);
    for (const Restart& restart : std::span(all).subspan(left_out))
      rows += Html("<tr><td>{}<td>{}<td>{}<td><pre>{}</pre>", name, restart.time,
                   restart.step.value, restart.text);
  }
  if (rows.markup().empty()) return Html("<h2>Restarts</h2><p>None.</p>");
  return Html("<h2>Restarts</h2><table><tr><th>Trial<th>Time<th>At step<th>What happened{}</table>",
              rows);
}

Html samples(const std::vector<Shown>& all) {
  Html sections;
  for (const Shown& each : all) sections += samples_of(each.trial.folder, each.curves.last_step());
  return sections.markup().empty() ? sections : Html("<h2>Sample completions</h2>{}", sections);
}

}  // namespace

std::string report_page(const std::vector<ReportedTrial>& trials) {
  const std::vector<Plot> plots = usual_plots();
  std::vector<Curves::Key> wanted(plots.size());
  std::ranges::transform(plots, wanted.begin(), &Plot::key);
  std::vector<Shown> all;
  for (const ReportedTrial& trial : trials) {
    const std::string name = trial.folder.name();
    all.push_back({trial,
                   name,
                   {trial.folder, wanted},
                   Html(R"(<i class="key {}"></i>{})", line_class(all.size()), name)});
  }
  const std::string title =
      trials.size() == 1 ? all[0].name : fmt::format("{} trials", trials.size());
  return Html(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sluice: {0}</title><style>{1}</style>
<h1>{0}</h1>{2}{3}<div class="charts">{4}</div>{5}{6}{7}{8}</html>
)",
              title, Html::of_our_own(kReportStyle), overview(all), diagnoses(all),
              charts(all, plots), time_spent(all), settings(all), restarts(trials), samples(all))
      .markup();
}

}  // namespace sluice
