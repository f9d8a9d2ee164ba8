#pragma once

#include <algorithm>

#include "model/spec/activation_memory.h"
#include "model/spec/working_set.h"

namespace sluice {

// The terms that the memory of a learner's pass and of a server's step have in common, in bytes.
struct PassMemory {
  using Layers = std::vector<Footprint>;

  const ModelSpec& model;
  const ModelOptions& options;
  bool on_gpu;

  [[nodiscard]] double value() const { return options.value_bytes(); }
  [[nodiscard]] double hidden() const { return model.hidden * value(); }

  [[nodiscard]] Layers layers_for(const BatchShape& batch) const {
    Layers layers;
    for (int layer = 0; layer < model.layer_count(); ++layer)
      layers.push_back(layer_footprint(model, layer, batch, options, on_gpu));
    return layers;
  }

  // A pass has one set of indices for each kind of layer.
  [[nodiscard]] double indices(const Layers& layers) const {
    double bytes = 0;
    for (int layer = 0; layer < model.layer_count(); ++layer)
      bytes += cache_index(model, layer) == 0 ? layers[layer].indices : 0;
    return bytes;
  }

  // Returns the number of logits that are held at once.
  [[nodiscard]] double logits(double rows) const {
    return std::min<double>(rows, logit_chunk(model, on_gpu)) * model.vocabulary;
  }

  // A plain twin (the reference implementation that replaces a disabled kernel) holds up to ten
  // temporary tensors in float32.
  [[nodiscard]] double plain_twins() const {
    const auto is_for_rows = [](Kernel kernel) { return kernel <= Kernel::kAdamW; };
    return std::ranges::any_of(options.disable_kernels, is_for_rows) ? 40 * kMaxTwinValues : 0;
  }
};

}  // namespace sluice
