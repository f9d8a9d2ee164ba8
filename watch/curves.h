#pragma once

#include <map>
#include <string>
#include <vector>

#include "watch/chart.h"
#include "watch/logger.h"

namespace sluice {

// Some of a trial's metrics, over its steps.
class Curves {
 public:
  using Key = std::pair<Series, std::string>;

  // Besides those wanted, it takes the first few of the rewards' own.
  Curves(const TrialFolder& folder, const std::vector<Key>& wanted);

  [[nodiscard]] Step last_step() const { return last_step_; }
  [[nodiscard]] std::vector<Point> points(const Key& key) const;
  [[nodiscard]] const std::vector<Key>& rewards() const { return rewards_; }
  [[nodiscard]] double seconds(const std::string& part) const;  // Of `part`_time, over all steps.

 private:
  void add(const Key& key, Step step, double value);

  Step last_step_;
  std::map<Key, std::vector<Point>> points_;
  std::vector<Key> rewards_;
  Metrics seconds_;
};

}  // namespace sluice
