#pragma once

#include <cstdint>
#include <span>

namespace sluice {

// Some environments of a control task, stepped together. One whose episode ends is reset within
// that step, so that every step is a transition.
class Environments {
 public:
  // A row for each environment is these, then the observation that the step reached, then the one
  // to act on next. The two differ only if it ended.
  enum Column : std::uint8_t { kReward, kTerminated, kEnded, kObservations };
  static std::int64_t width_for(int observation_size) {
    return kObservations + (2 * observation_size);
  }

  virtual ~Environments() = default;

  // The rows last until the next call. A failure throws std::runtime_error.
  virtual std::span<const float> reset(std::int64_t seed) = 0;
  virtual std::span<const float> step(
      std::span<const float> actions) = 0;  // A choice is its index.
};

}  // namespace sluice
