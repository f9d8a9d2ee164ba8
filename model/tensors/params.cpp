#include "model/tensors/params.h"

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

Weights::Weights(const Layout& layout, at::Tensor values, const std::optional<Weights>& base)
    : flat(std::move(values)),
      embedding(base ? base->embedding : view_of(flat, layout.embedding)),
      layers(base ? base->layers : std::vector<LayerWeights>(layout.layers.size())),
      final_norm(base ? base->final_norm : view_of(flat, layout.final_norm)),
      head(base ? base->head : view_of(flat, layout.head)) {
  INVARIANT(flat.numel() == layout.size);
  for (std::size_t index = 0; index < layers.size(); ++index) {
    for (std::size_t part = 0; part < kLayerPartCount; ++part) {
      if (const auto& region = layout.layers[index][part])
        layers[index][part] = view_of(flat, *region);
      const auto& [lora_a, lora_b, scale] = layout.adapters[index][part];
      Adapter<at::Tensor>& adapter = layers[index].adapters[part];
      adapter = {view_of(flat, lora_a), {}, scale};
      for (const Region& lora_b : lora_b) adapter.lora_b.push_back(view_of(flat, lora_b));
    }
  }
}

}  // namespace sluice
