#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "model/layout.h"
#include "model/stored_model.h"
#include "runtime/files.h"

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

at::Tensor read_tensor(const StoredTensor& stored);  // On the host, in the type that it has.

at::Tensor read_merged(const StoredTensor& matrix, const StoredAdapter& adapter);  // In float32.

// Reads one slice of the flat tensor into `values`, of any device and type. Padding is left alone.
void load_weights(const StoredModel& model, const Layout& layout, Slice slice,
                  const at::Tensor& values);
// The same for a folder or file that Sluice wrote.
void load_weights(const fs::path& folder, const Layout& layout, Slice slice,
                  const at::Tensor& values);

}  // namespace sluice
