#pragma once

#include <optional>

#include "actors/config/config.h"
#include "actors/config/inputs.h"

namespace sluice {

// Budgets the memory of the processes that run a user's rewards, tools and environments. Each
// rollout actor has `rollout.memory` for those processes. If that key is unset, the processes have
// half of the host's memory.
class RolloutMemory {
 public:
  explicit RolloutMemory(const Inputs& inputs);

  [[nodiscard]] double bytes_for_each_actor(const Config& config) const;

  // Returns the limit on groups in flight, where a group is the samples of one prompt. The limit is
  // `rollout.max_concurrent` if that is set. For `auto` it is the most groups whose environments
  // fit, or nothing if staleness limits the groups enough. A sample keeps its environment's process
  // until the sample ends.
  [[nodiscard]] std::optional<int> max_concurrent(const Config& config) const;
  // Throws UserError if the configured number of groups, or even one group, does not fit.
  void check(const Config& config) const;

 private:
  [[nodiscard]] double bytes_in_all(const Config& config) const;
  [[nodiscard]] double bytes_of_a_group(const Config& config) const;

  double host_bytes_;
  double environment_bytes_;
};

}  // namespace sluice
