#pragma once

#include <cstdint>

#include "runtime/base/clock.h"
#include "runtime/config/options.h"

namespace sluice {

// How a control task is played, and what its policy and value networks are.
struct ControlOptions {
  int environments = 8;
  int steps = 128;
  Duration step_timeout = std::chrono::seconds(30);
  int hidden = 64;
  int layers = 2;
  bool normalize_observations = true;
  double reward_scale = 1;
  double gamma = 0.99;
  double gae_lambda = 0.95;
  double value_coef = 0.5;

  void declare(OptionSet& options);
  [[nodiscard]] std::int64_t steps_per_group() const { return std::int64_t{environments} * steps; }
};

}  // namespace sluice
