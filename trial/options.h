#pragma once

#include <variant>

#include "rollout/trajectory.h"
#include "runtime/config/options.h"

namespace sluice {

// The `checkpoint.*` config section: how often checkpoints are written, and how many are kept.
struct CheckpointOptions {
  // The interval between checkpoints, as a number of steps or a time.
  std::variant<int, Duration> every = std::chrono::minutes(10);
  int keep = 2;
  int keep_best = 1;

  void declare(OptionSet& options);
  [[nodiscard]] bool due(Step step, Duration since_the_last) const;
};

}  // namespace sluice
