#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace sluice {

// The returns of the latest episodes of a control task (a task without a language model, such as
// CartPole). Their mean is a step's `reward` metric.
class RecentReturns {
 public:
  static constexpr std::ptrdiff_t kEpisodes = 100;

  void add(const std::vector<double>& returns) {
    values_.insert(values_.end(), returns.begin(), returns.end());
    values_.erase(values_.begin(), values_.end() - std::min(std::ssize(values_), kEpisodes));
  }
  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  [[nodiscard]] bool is_full() const { return std::ssize(values_) == kEpisodes; }
  [[nodiscard]] double mean() const {
    if (values_.empty()) return NAN;
    return std::accumulate(values_.begin(), values_.end(), 0.0) /
           static_cast<double>(values_.size());
  }

 private:
  std::vector<double> values_;
};

}  // namespace sluice
