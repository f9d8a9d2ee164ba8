#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "actors/protocol/protocol.h"

namespace sluice {

// What a trial is doing. If several activities apply at once, the first in this list counts.
enum class Activity : std::uint8_t { kLearning, kGenerating, kScoring, kPublishing, kWaiting };

// Times each training step, and attributes every moment of the step to one activity.
class StepClock {
 public:
  // Call this when the first prompt is handed out. Later calls do nothing.
  void start(Instant now);
  void enter(Activity activity, Instant now, Outbox& out);

  // Adds the step's times to `metrics`, and starts the next step. The last `copying_seconds` of the
  // learner's update count as publishing.
  void end_step(Instant now, double copying_seconds, Metrics& metrics);

 private:
  void count_up_to(Instant now);

  std::optional<Instant> counted_to_;
  Activity activity_ = Activity::kWaiting;
  std::array<Duration, 5> times_{};
};

}  // namespace sluice
