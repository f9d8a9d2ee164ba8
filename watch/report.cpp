#include "watch/report.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "runtime/clock.h"
#include "trial/restarts.h"
#include "trial/rows.h"
#include "watch/chart.h"
#include "watch/logger.h"
#include "watch/report_style.h"

namespace sluice {
namespace {

struct Plot {
  const char* title;
  Series series;
  const char* metric;
};

constexpr std::array<Plot, 8> kPlots{
    {{"Reward", Series::kTrain, "reward"},
     {"Evaluation reward", Series::kEval, "reward"},
     {"Loss", Series::kTrain, "loss"},
     {"Completion length, in tokens", Series::kTrain, "completion_length"},
     {"Episode length", Series::kTrain, "episode_length"},
     {"Staleness", Series::kTrain, "staleness"},
     {"Gradient norm", Series::kTrain, "grad_norm"},
     {"Seconds a step", Series::kTrain, "step_time"}}};
constexpr std::array kActivities{"learning", "generating", "scoring", "publishing", "waiting"};
constexpr std::size_t kRestartsShown = 100;

// What the page takes from a trial's metrics and evaluations.
struct Curves {
  explicit Curves(const ReportedTrial& of) : trial(of), name(of.folder.name()) {
    for (const Series series : kAllSeries) {
      for_each_row(file_of(series, trial.folder),
                   [&](Step step, const auto& row) { add(series, step, metrics_in(row)); });
    }
  }

  void add(Series series, Step step, Metrics metrics) {
    for (std::size_t i = 0; i < kPlots.size(); ++i) {
      if (kPlots[i].series != series || !metrics.contains(kPlots[i].metric)) continue;
      points[i].push_back({static_cast<double>(step.value), metrics[kPlots[i].metric]});
    }
    if (series != Series::kTrain) return;
    last_step = step;
    seconds += metrics["step_time"];
    for (std::size_t i = 0; i < kActivities.size(); ++i)
      parts[i] += metrics[kActivities[i] + std::string("_time")];
  }

  const ReportedTrial& trial;
  std::string name;
  Step last_step;
  double seconds = 0;
  std::array<double, kActivities.size()> parts{};
  std::array<std::vector<Point>, kPlots.size()> points;
};

std::string first_to_last(const std::vector<Point>& points) {
  return points.empty() ? ""
                        : fmt::format("{:.4g} → {:.4g}", points.front().value, points.back().value);
}

Html overview(const std::vector<Curves>& all) {
  Html rows;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Curves& each = all[i];
    rows += Html(R"(<tr><td><i class="key {}"></i>{}<td>{}<pre>{}</pre><td>{}<td>{}<td>{})",
                 line_class(i), each.name, each.trial.state, each.trial.cause, each.last_step.value,
                 first_to_last(each.points[0]), first_to_last(each.points[1]));
  }
  return Html("<table><tr><th>Trial<th>State<th>Steps<th>Reward<th>Evaluation reward{}</table>",
              rows);
}

Html charts(const std::vector<Curves>& all) {
  Html figures;
  for (std::size_t i = 0; i < kPlots.size(); ++i) {
    std::vector<Line> lines;
    lines.reserve(all.size());
    for (const Curves& each : all) lines.push_back({each.name, each.points[i]});
    if (std::ranges::all_of(lines, [](const Line& line) { return line.points.empty(); })) continue;
    figures +=
        Html("<figure><figcaption>{}</figcaption>{}</figure>", kPlots[i].title, chart_of(lines));
  }
  return figures;
}

Html time_spent(const std::vector<Curves>& all) {
  Html rows("<tr><th>Trial<th>In steps<th>");
  for (std::size_t i = 0; i < kActivities.size(); ++i)
    rows += Html(R"(<th><i class="swatch t{}"></i>{})", i, kActivities[i]);
  for (const Curves& each : all) {
    if (each.seconds <= 0) continue;
    Html bar;
    Html shares;
    for (std::size_t i = 0; i < kActivities.size(); ++i) {
      const double share = 100 * each.parts[i] / each.seconds;
      bar += Html(R"(<i class="t{}" style="width:{:.2f}%"></i>)", i, share);
      shares += Html("<td>{:.0f}%", share);
    }
    rows += Html(R"(<tr><td>{}<td>{}<td class="bar"><div>{}</div>{})", each.name,
                 rough_time(each.seconds), bar, shares);
  }
  return Html("<h2>Where the time went</h2><table>{}</table>", rows);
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

// Of the last step, the first, and some between. A browser drops the first line break in a <pre>.
Html samples_of(const Curves& curves) {
  constexpr int kParts = 4;
  std::set<Step> wanted;
  for (int part = 0; part <= kParts; ++part)
    wanted.insert({1 + ((curves.last_step.value - 1) * part / kParts)});
  std::map<Step, Html, std::greater<>> groups;
  for_each_row(curves.trial.folder.samples(), [&](Step step, const nlohmann::json& row) {
    if (!wanted.contains(step)) return;
    Html& rows =
        groups.try_emplace(step, "<tr><th>Prompt<td><pre>\n{}</pre>", text_in(row, "prompt_text"))
            .first->second;
    const Metrics numbers = metrics_in(row);
    rows += Html(
        R"(<tr><th>{}<td><pre class="completion">{}{}</pre>)",
        numbers.contains("reward") ? fmt::format("Reward {:.4g}", numbers.at("reward")) : "Failed",
        "\n", text_in(row, "completion"));
  });
  Html sections;
  for (const auto& [step, rows] : groups) {
    sections += Html(
        R"(<details{}><summary>{}, step {}</summary><table class="samples">{}</table></details>)",
        step == groups.begin()->first ? " open" : "", curves.name, step.value, rows);
  }
  return sections;
}

Html samples(const std::vector<Curves>& all) {
  Html sections;
  for (const Curves& each : all) sections += samples_of(each);
  return sections.markup().empty() ? sections : Html("<h2>Sample completions</h2>{}", sections);
}

}  // namespace

std::string report_page(const std::vector<ReportedTrial>& trials) {
  const std::vector<Curves> all(trials.begin(), trials.end());
  const std::string title =
      trials.size() == 1 ? all[0].name : fmt::format("{} trials", trials.size());
  return Html(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sluice: {0}</title><style>{1}</style>
<h1>{0}</h1>{2}<div class="charts">{3}</div>{4}{5}{6}</html>
)",
              title, Html::of_our_own(kReportStyle), overview(all), charts(all), time_spent(all),
              restarts(trials), samples(all))
      .markup();
}

}  // namespace sluice
