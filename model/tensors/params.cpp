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
      const auto& [down, ups, scale] = layout.adapters[index][part];
      Adapter<at::Tensor>& adapter = layers[index].adapters[part];
      adapter = {view_of(flat, down), {}, scale};
      for (const Region& up : ups) adapter.ups.push_back(view_of(flat, up));
    }
  }
}

}  // namespace sluice
