#pragma once

#include <optional>

#include "actors/config/config.h"
#include "actors/config/inputs.h"

namespace sluice {

// The memory for the processes that run a user's rewards, tools and environments. Each rollout
// actor has `rollout.memory` for them. If that is unset, they have half of the host.
class RolloutMemory {
 public:
  explicit RolloutMemory(const Inputs& inputs);

  [[nodiscard]] double bytes_for_each_actor(const Config& config) const;

  // `rollout.max_concurrent`, or in the place of `auto` the most groups whose environments fit, if
  // staleness would allow more. A sample keeps its environment's process until it ends.
  [[nodiscard]] std::optional<int> max_concurrent(const Config& config) const;
  void check(const Config& config) const;  // Throws UserError if that many do not fit.

 private:
  [[nodiscard]] double bytes_in_all(const Config& config) const;
  [[nodiscard]] double bytes_of_a_group(const Config& config) const;

  double host_bytes_;
  double environment_bytes_;
};

}  // namespace sluice
