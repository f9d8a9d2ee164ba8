// Adjusts the number of rollout actors to how long the learner waits for rewards. A window is calm
// if the learner hardly waited in it.

#include "actors/supervisor/rollout_scaler.h"

#include <utility>

namespace sluice {
namespace {

// These two thresholds are fractions of a window that the learner spends waiting for rewards.
constexpr double kTooLong = 0.25;
constexpr double kNegligible = 0.05;
constexpr int kMaxCalmWindows = 1024;

}  // namespace

void RolloutScaler::sample(bool learner_waits) {
  ++samples_;
  if (learner_waits) ++waits_;
}

void RolloutScaler::step_ended() {
  if (samples_ * kTick < window_ || least_ == 0) return;
  const double share = static_cast<double>(waits_) / samples_;
  restart_window();
  const bool shrank = std::exchange(just_shrank_, false);
  calm_windows_ = share < kNegligible ? calm_windows_ + 1 : 0;
  if (share > kTooLong) {
    // A long wait right after shrinking shows that it was a mistake. The scaler undoes only that
    // change, and requires more calm before it shrinks again.
    if (shrank) calm_windows_required_ = std::min(4 * calm_windows_required_, kMaxCalmWindows);
    count_ = std::min(most_, count_ + (shrank ? 1 : std::max(1, count_ / 2)));
  } else if (calm_windows_ >= calm_windows_required_ && count_ > least_) {
    --count_;
    calm_windows_ = 0;
    just_shrank_ = true;
  }
}

}  // namespace sluice
