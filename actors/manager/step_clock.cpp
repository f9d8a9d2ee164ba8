// Divides each step's wall time among the trial's activities, for the `*_time` metrics.

#include "actors/manager/step_clock.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace sluice {
namespace {

constexpr std::array kActivityNames{"learning", "generating", "scoring", "publishing", "waiting"};

constexpr std::size_t place_of(Activity activity) { return static_cast<std::size_t>(activity); }

}  // namespace

void StepClock::start(Instant now) {
  if (!counted_to_) counted_to_ = now;
}

void StepClock::enter(Activity activity, Instant now, Outbox& out) {
  if (activity == activity_) return;
  count_up_to(now);
  activity_ = activity;
  out.trace({"step", 0, kActivityNames.at(place_of(activity))});
}

void StepClock::end_step(Instant now, double copying_seconds, Metrics& metrics) {
  count_up_to(now);
  // The manager saw the learner's copying of the weights as learning, but it belongs to publishing.
  Duration& learning = times_[place_of(Activity::kLearning)];
  const auto copying = std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(std::clamp(copying_seconds, 0.0, in_seconds(learning))));
  learning -= copying;
  times_[place_of(Activity::kPublishing)] += copying;
  Duration total{};
  for (std::size_t i = 0; i < times_.size(); ++i) {
    total += times_[i];
    metrics[fmt::format("{}_time", kActivityNames[i])] = in_seconds(std::exchange(times_[i], {}));
  }
  metrics["step_time"] = in_seconds(total);
  const std::string unit = unit_of_work(metrics);
  metrics[unit + "_per_second"] = total > Duration() ? metrics[unit] / in_seconds(total) : 0;
}

void StepClock::count_up_to(Instant now) {
  if (counted_to_) times_[place_of(activity_)] += now - std::exchange(*counted_to_, now);
}

}  // namespace sluice
