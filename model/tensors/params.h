#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "model/spec/layout.h"

namespace sluice {

// A tensor is undefined where the model lacks the part, or the layout does.
struct LayerWeights : LayerParameters<at::Tensor> {
  LayerParameters<Adapter<at::Tensor>> adapters;
};

// Named views of one flat tensor: of the weights, or of their gradient.
struct Weights {
  // If the layout is of adapters, `base` is the model that they adapt.
  Weights(const Layout& layout, at::Tensor values, const std::optional<Weights>& base = {});

  at::Tensor flat;
  at::Tensor embedding;
  std::vector<LayerWeights> layers;
  at::Tensor final_norm;
  at::Tensor head;
};

}  // namespace sluice
