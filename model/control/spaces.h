#pragma once

#include <vector>

#include "runtime/wire/fields.h"

namespace sluice {

// What a control task's policy sees and does.
struct Spaces {
  int observation_size = 0;
  int action_size = 0;  // The number of choices if `discrete`, or else of dimensions.
  bool discrete = true;
  // A continuous action x reaches the environment as clip(center + scale * x, low, high).
  std::vector<double> center{};
  std::vector<double> scale{};
  std::vector<double> low{};
  std::vector<double> high{};
  // If an action is several discrete choices, how many each has. They add up to `action_size`.
  std::vector<int> choices{};
  WIRE_FIELDS(observation_size, action_size, discrete, center, scale, low, high, choices);

  // How a discrete policy's logits divide into independent choices.
  [[nodiscard]] std::vector<int> logit_groups() const {
    return choices.empty() ? std::vector{action_size} : choices;
  }
  [[nodiscard]] int action_width() const {
    return discrete ? static_cast<int>(logit_groups().size()) : action_size;
  }
};

}  // namespace sluice
