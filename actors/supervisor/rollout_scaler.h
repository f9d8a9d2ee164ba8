#pragma once

#include <algorithm>

#include "actors/config/config.h"
#include "runtime/base/clock.h"

namespace sluice {

// Sets the number of rollout actors from the fraction of time that the learner waits for rewards.
// It measures over windows of whole steps. Each time that shrinking proves to be a mistake, the
// scaler waits longer before it shrinks again.
class RolloutScaler {
 public:
  explicit RolloutScaler(const Config& config)
      : least_(config.rollout_count),
        most_(std::max(least_, config.rollout_max_count.value_or(0))),
        window_(config.cluster.idle_timeout),
        count_(least_) {}

  [[nodiscard]] int count() const { return count_; }
  void sample(bool learner_waits);  // Call this every tick.
  void restart_window() { samples_ = waits_ = 0; }
  void step_ended();

 private:
  int least_;
  int most_;
  Duration window_;
  int count_;
  int samples_ = 0;
  int waits_ = 0;
  // The number of consecutive windows in which the learner hardly waited.
  int calm_windows_ = 0;
  int calm_windows_required_ =
      1;  // The number of calm windows that must pass before the count shrinks.
  bool just_shrank_ = false;
};

}  // namespace sluice
