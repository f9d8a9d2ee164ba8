#include "model/tensors/params.h"

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

namespace {

class AdaptedParams final : public ParamStore {
 public:
  AdaptedParams(SharedParams frozen, SharedParams adapters)
      : frozen_(std::move(frozen)), adapters_(std::move(adapters)) {}

  [[nodiscard]] at::Tensor gather_embedding() const override { return frozen_->gather_embedding(); }
  [[nodiscard]] HeadWeights gather_head() const override { return frozen_->gather_head(); }

  [[nodiscard]] LayerWeights gather_layer(int layer) const override {
    LayerWeights weights = frozen_->gather_layer(layer);
    LayerWeights adapters = adapters_->gather_layer(layer);
    for (std::size_t i = 0; i < weights.all.size(); ++i)
      weights.all[i].adapter = std::move(adapters.all[i].adapter);
    return weights;
  }

  void prefetch_layer(int layer) const override {
    frozen_->prefetch_layer(layer);
    adapters_->prefetch_layer(layer);
  }

 private:
  SharedParams frozen_;
  SharedParams adapters_;
};

}  // namespace

LayerWeights view_layer(const Layout& layout, int layer, const at::Tensor& values,
                        std::int64_t origin) {
  const auto view = [&](const Region& region) { return view_of(values, region, origin); };
  LayerWeights weights{{}, layout.layers[layer].ffn_start};
  for (const auto& [weight, bias, adapter] : layout.layers[layer].all) {
    Param<at::Tensor> param{
        view(weight), view(bias), {view(adapter.lora_a), {}, adapter.scale, adapter.first_rows}};
    for (const Region& region : adapter.lora_b) param.adapter.lora_b.push_back(view(region));
    weights.all.push_back(param);
  }
  return weights;
}

ReplicatedParams::ReplicatedParams(const Layout& layout, const at::Tensor& flat)
    : embedding_(view_of(flat, layout.embedding)),
      head_{view_of(flat, layout.final_norm), view_of(flat, layout.head)} {
  INVARIANT(flat.numel() == layout.size);
  for (int layer = 0; layer < std::ssize(layout.layers); ++layer)
    layers_.push_back(view_layer(layout, layer, flat, 0));
}

SharedParams on_top_of(SharedParams frozen, SharedParams trained) {
  if (!frozen) return trained;
  return std::make_shared<AdaptedParams>(std::move(frozen), std::move(trained));
}

}  // namespace sluice
