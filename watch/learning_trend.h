#pragma once

#include <deque>
#include <string>
#include <vector>

#include "trial/folder.h"
#include "trial/records.h"

namespace sluice {

// The part of a trial's metrics from which it is diagnosed: its first steps, its recent steps and
// its evaluations. Its size does not grow with the number of steps.
class LearningTrend {
 public:
  static constexpr std::size_t kWindow = 10;  // This many first and recent steps are kept.

  LearningTrend() = default;
  // Leaves out the steps up to `start`, which had another reward. The trial may be running.
  LearningTrend(const TrialFolder& folder, Step start);

  void add_step(Step step, const Metrics& metrics);
  void add_evaluation(const EvalRow& row);

  [[nodiscard]] Step last_step() const { return last_step_; }
  [[nodiscard]] std::int64_t length() const { return last_step_ - start_; }
  // These two return a metric's values in the first or the last `steps` steps. A step that lacks
  // the metric adds nothing.
  [[nodiscard]] std::vector<double> first(const std::string& metric,
                                          std::size_t steps = kWindow) const;
  [[nodiscard]] std::vector<double> recent(const std::string& metric,
                                           std::size_t steps = kWindow) const;
  // Returns the names of the last step's metrics that start with `prefix`, without that prefix.
  [[nodiscard]] std::vector<std::string> names_under(const std::string& prefix) const;
  // Returns the evaluations that are comparable with the newest, in order.
  [[nodiscard]] const std::vector<EvalRow>& evaluations() const { return evaluations_; }

 private:
  Step start_;
  Step last_step_;
  std::vector<Metrics> first_;
  std::deque<Metrics> recent_;
  std::vector<EvalRow> evaluations_;
};

}  // namespace sluice
