// Reads from a trial's metrics the curves and time totals that a report shows.

#include "watch/curves.h"

#include <algorithm>

#include "trial/rows.h"

namespace sluice {

Curves::Curves(const TrialFolder& folder, const std::vector<Key>& wanted) {
  for (const Key& key : wanted) points_.try_emplace(key);
  for (const Series series : kAllSeries) {
    for_each_row(file_of(series, folder), [&](Step step, const nlohmann::json& row) {
      for (const auto& [name, value] : metrics_in(row)) add({series, name}, step, value);
    });
  }
}

void Curves::add(const Key& key, Step step, double value) {
  constexpr std::size_t kMaxLoggedCurves = 16;
  const auto& [series, name] = key;
  if (series == Series::kTrain) {
    last_step_ = step;
    if (name.ends_with("_time")) seconds_[name] += value;
    const auto depth = std::ranges::count(name, '/');
    const bool is_a_reward = (name.starts_with("rewards/") && depth == 1) ||
                             (name.starts_with("data/") && name.ends_with("/reward") && depth == 2);
    const bool is_logged = name.starts_with("rewards/") && rewards_.size() < kMaxLoggedCurves;
    if ((is_a_reward || is_logged) && points_.try_emplace(key).second) rewards_.push_back(key);
  }
  if (points_.contains(key)) points_[key].push_back({static_cast<double>(step.value), value});
}

std::vector<Point> Curves::points(const Key& key) const {
  return points_.contains(key) ? points_.at(key) : std::vector<Point>();
}

double Curves::seconds(const std::string& part) const {
  const auto found = seconds_.find(part + "_time");
  return found != seconds_.end() ? found->second : 0;
}

}  // namespace sluice
