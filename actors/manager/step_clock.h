#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "actors/protocol/protocol.h"

namespace sluice {

// What a trial is doing. Several may hold at once, and then the first of these counts.
enum class Activity : std::uint8_t { kLearning, kGenerating, kScoring, kPublishing, kWaiting };

// Times each step, and gives each of its moments to one activity.
class StepClock {
 public:
  void start(Instant now);  // With the first lease. Later calls do nothing.
  void enter(Activity activity, Instant now, Outbox& out);

  // Adds the times to `metrics`, and starts the next step. The last `copying_seconds` of the
  // learner's update was publishing.
  void end_step(Instant now, double copying_seconds, Metrics& metrics);

 private:
  void count_up_to(Instant now);

  std::optional<Instant> counted_to_;
  Activity activity_ = Activity::kWaiting;
  std::array<Duration, 5> times_{};
};

}  // namespace sluice
