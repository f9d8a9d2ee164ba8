#pragma once

#include <optional>
#include <string>

#include "runtime/config/options.h"

namespace sluice {

// The config options of evaluation on held-out prompts, or on a control task's episodes.
struct EvalOptions {
  std::optional<int> every{};
  int samples = 1;
  std::optional<double> temperature{};
  std::optional<double> top_p{};
  std::optional<int> top_k{};
  std::optional<int> max_new_tokens{};
  double pass_reward = 1;
  std::string pass_by{};
  int episodes = 10;
  int max_steps = 10'000;

  void declare(OptionSet& options);
  [[nodiscard]] double temperature_given(double of_training) const {
    return temperature.value_or(samples == 1 ? 0 : of_training);
  }
};

}  // namespace sluice
