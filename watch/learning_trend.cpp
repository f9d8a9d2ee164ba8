#include "watch/learning_trend.h"

#include <cmath>
#include <ranges>

#include "trial/rows.h"

namespace sluice {
namespace {

std::vector<double> values_in(const auto& rows, const std::string& metric) {
  std::vector<double> values;
  for (const Metrics& row : rows) {
    if (row.contains(metric) && std::isfinite(row.at(metric))) values.push_back(row.at(metric));
  }
  return values;
}

double revision_of(const EvalRow& row) {
  return row.metrics.contains("revision") ? row.metrics.at("revision") : 0;
}

}  // namespace

LearningTrend::LearningTrend(const TrialFolder& folder, Step start)
    : start_(start), last_step_(start) {
  for (const auto& rows :
       {rows_after(folder.metrics(), start, kWindow), last_rows(folder.metrics(), kWindow)}) {
    for (const nlohmann::json& row : rows) {
      if (const Step step{row["step"]}; step > last_step_) add_step(step, metrics_in(row));
    }
  }
  for_each_row(folder.evaluations(), [&](Step step, const nlohmann::json& row) {
    add_evaluation({step, metrics_in(row)});
  });
}

void LearningTrend::add_step(Step step, const Metrics& metrics) {
  last_step_ = step;
  if (first_.size() < kWindow) first_.push_back(metrics);
  recent_.push_back(metrics);
  if (recent_.size() > kWindow) recent_.pop_front();
}

void LearningTrend::add_evaluation(const EvalRow& row) {
  if (!evaluations_.empty() && revision_of(row) != revision_of(evaluations_.back()))
    evaluations_.clear();
  evaluations_.push_back(row);
}

std::vector<double> LearningTrend::first(const std::string& metric, std::size_t steps) const {
  return values_in(first_ | std::views::take(steps), metric);
}

std::vector<double> LearningTrend::recent(const std::string& metric, std::size_t steps) const {
  return values_in(recent_ | std::views::drop(recent_.size() - std::min(steps, recent_.size())),
                   metric);
}

std::vector<std::string> LearningTrend::names_under(const std::string& prefix) const {
  std::vector<std::string> names;
  if (recent_.empty()) return names;
  for (const auto& [name, value] : recent_.back()) {
    if (name.starts_with(prefix)) names.push_back(name.substr(prefix.size()));
  }
  return names;
}

}  // namespace sluice
