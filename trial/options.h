#pragma once

#include <variant>

#include "rollout/trajectory.h"
#include "runtime/config/options.h"

namespace sluice {

struct CheckpointOptions {
  std::variant<int, Duration> every = std::chrono::minutes(10);  // Steps, or a time.
  int keep = 2;
  int keep_best = 1;

  void declare(OptionSet& options);
  [[nodiscard]] bool due(Step step, Duration since_the_last) const;
};

}  // namespace sluice
