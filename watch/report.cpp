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
          {"Completion length, in tokens", {kTrain, "completion_length"}},
          {"Episode length", {kTrain, "episode_length"}},
          {"Staleness", {kTrain, "staleness"}},
          {"Gradient norm", {kTrain, "grad_norm"}},
          {"Seconds a step", {kTrain, "step_time"}}};
}

constexpr std::array kTimeParts{"learning", "generating", "scoring", "publishing", "waiting"};
constexpr std::array kMainSettings{
    "model.path",      "task.data", "task.gymnasium",        "task.program",
    "train.algorithm", "train.lr",  "train.groups_per_step", "train.max_staleness"};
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

// Individual rewards get charts only if there are several, since a lone reward would repeat the
// main reward chart.
Html charts(const std::vector<Shown>& all, std::vector<Plot> plots) {
  std::set<Curves::Key> rewards;
  for (const Shown& each : all) {
    if (each.curves.rewards().size() > 1)
      rewards.insert(each.curves.rewards().begin(), each.curves.rewards().end());
  }
  for (const Curves::Key& key : rewards) plots.push_back({key.second, key});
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

// Tabulates the main settings, and any setting that differs between the trials.
Html settings(const std::vector<Shown>& all) {
  std::map<std::string, std::vector<std::string>> values;
  Html rows("<tr><th>");
  for (std::size_t i = 0; i < all.size(); ++i) {
    rows += Html("<th>{}", all[i].label);
    for (const auto& [key, value] : all[i].trial.settings)
      values.try_emplace(key, all.size()).first->second[i] = value;
  }
  for (const auto& [key, texts] : values) {
    const bool same = std::ranges::count(texts, texts[0]) == std::ssize(texts);
    if (same && (texts[0].empty() || std::ranges::count(kMainSettings, key) == 0)) continue;
    rows += Html("<tr><td>{}", key);
    for (const std::string& text : texts) rows += Html("<td><pre>{}</pre>", text);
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
<h1>{0}</h1>{2}<div class="charts">{3}</div>{4}{5}{6}{7}</html>
)",
              title, Html::of_our_own(kReportStyle), overview(all), charts(all, plots),
              time_spent(all), settings(all), restarts(trials), samples(all))
      .markup();
}

}  // namespace sluice
