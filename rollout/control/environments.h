#pragma once

#include <cstdint>
#include <span>

namespace sluice {

// A vector of a control task's environments, which are stepped together. An environment whose
// episode ends is reset within that step, so that every step is a transition.
class Environments {
 public:
  // Each environment's row has these columns, then the observation that the step reached, then the
  // observation to act on next. The two observations differ only if the episode ended.
  enum Column : std::uint8_t { kReward, kTerminated, kEnded, kObservations };
  static std::int64_t width_for(int observation_size) {
    return kObservations + (2 * observation_size);
  }

  virtual ~Environments() = default;

  // The returned rows are valid until the next call. A discrete action is given as its index. A
  // failure throws std::runtime_error.
  virtual std::span<const float> reset(std::int64_t seed) = 0;
  virtual std::span<const float> step(std::span<const float> actions) = 0;
};

}  // namespace sluice
