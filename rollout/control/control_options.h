#pragma once

#include <cstdint>

#include "runtime/base/clock.h"
#include "runtime/config/options.h"

namespace sluice {

// The config options of a control task (a task without a language model, such as CartPole): its
// rollouts, its policy and value networks, and PPO.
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
