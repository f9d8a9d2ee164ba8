#pragma once

#include <vector>

#include "runtime/fields.h"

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
  WIRE_FIELDS(observation_size, action_size, discrete, center, scale, low, high);

  [[nodiscard]] int action_width() const { return discrete ? 1 : action_size; }
};

}  // namespace sluice
