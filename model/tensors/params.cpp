#include "model/tensors/params.h"

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

ReplicatedParams::ReplicatedParams(const Layout& layout, at::Tensor flat,
                                   const std::optional<ReplicatedParams>& base)
    : flat_(std::move(flat)),
      embedding_(base ? base->embedding_ : view_of(flat_, layout.embedding)),
      head_(base ? base->head_
                 : HeadWeights{view_of(flat_, layout.final_norm), view_of(flat_, layout.head)}) {
  INVARIANT(flat_.numel() == layout.size);
  for (std::size_t layer = 0; layer < layout.layers.size(); ++layer) {
    const auto& [regions, ffn_start] = layout.layers[layer];
    std::vector<Param<at::Tensor>> params;
    for (const auto& [weight, bias, adapter] : regions) {
      Param<at::Tensor> param =
          base ? base->layers_[layer].all[params.size()]
               : Param<at::Tensor>{view_of(flat_, weight), view_of(flat_, bias)};
      param.adapter = {view_of(flat_, adapter.lora_a), {}, adapter.scale};
      for (const Region& region : adapter.lora_b)
        param.adapter.lora_b.push_back(view_of(flat_, region));
      params.push_back(param);
    }
    layers_.push_back({params, ffn_start});
  }
}

}  // namespace sluice
