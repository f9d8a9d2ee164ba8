#pragma once

#include <map>
#include <string>
#include <vector>

#include "watch/chart.h"
#include "watch/logger.h"

namespace sluice {

// Selected metrics over a trial's steps, loaded from its metrics.jsonl and eval.jsonl.
class Curves {
 public:
  using Key = std::pair<Series, std::string>;

  // Loads the `wanted` metrics, each reward, and the first few values that rewards logged.
  Curves(const TrialFolder& folder, const std::vector<Key>& wanted);

  [[nodiscard]] Step last_step() const { return last_step_; }
  [[nodiscard]] std::vector<Point> points(const Key& key) const;
  [[nodiscard]] const std::vector<Key>& rewards() const { return rewards_; }
  // Sums the metric `part`_time over all steps.
  [[nodiscard]] double seconds(const std::string& part) const;

 private:
  void add(const Key& key, Step step, double value);

  Step last_step_;
  std::map<Key, std::vector<Point>> points_;
  std::vector<Key> rewards_;
  Metrics seconds_;
};

}  // namespace sluice
