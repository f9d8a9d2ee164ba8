#pragma once

#include <vector>

#include "runtime/wire/fields.h"

namespace sluice {

// The observation and action spaces of a control task, which is a task without a language model.
struct Spaces {
  int observation_size = 0;
  // The number of choices if `discrete`, and otherwise the number of dimensions.
  int action_size = 0;
  bool discrete = true;
  // A continuous action x reaches the environment as clip(center + scale * x, low, high).
  std::vector<double> center{};
  std::vector<double> scale{};
  std::vector<double> low{};
  std::vector<double> high{};
  // If an action is several discrete choices, the number of options in each. The numbers add up to
  // `action_size`.
  std::vector<int> choices{};
  WIRE_FIELDS(observation_size, action_size, discrete, center, scale, low, high, choices);

  // Returns the sizes of the independent choices that a discrete policy's logits divide into.
  [[nodiscard]] std::vector<int> logit_groups() const {
    return choices.empty() ? std::vector{action_size} : choices;
  }
  [[nodiscard]] int action_width() const {
    return discrete ? static_cast<int>(logit_groups().size()) : action_size;
  }
};

}  // namespace sluice
