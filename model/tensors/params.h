#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "model/spec/layout.h"

namespace sluice {

using LayerWeights = LayerParams<Param<at::Tensor>>;

// Views the `lora_b` of a matrix of experts (see Adapter) as [experts, outputs, rank].
inline at::Tensor lora_b_by_expert(const at::Tensor& lora_b, std::int64_t experts) {
  return lora_b.unflatten(1, {-1, experts}).permute({2, 0, 1});
}

struct HeadWeights {
  at::Tensor norm;
  at::Tensor matrix;  // [vocabulary, hidden]
};

// Provides a model's parameters one unit (the embedding, a layer or the head) at a time. A store
// may have to fetch a unit, and may free the unit once its tensors are destroyed, so keep the
// tensors no longer than needed.
class ParamStore {
 public:
  virtual ~ParamStore() = default;

  [[nodiscard]] virtual at::Tensor gather_embedding() const = 0;
  [[nodiscard]] virtual LayerWeights gather_layer(int layer) const = 0;
  [[nodiscard]] virtual HeadWeights gather_head() const = 0;
};

// A store that holds every unit, as views of one flat tensor of weights or of their gradient.
class ReplicatedParams final : public ParamStore {
 public:
  // If the layout holds LoRA adapters, `base` is the model that they adapt. Without a `base`, all
  // tensors except the adapters are undefined.
  ReplicatedParams(const Layout& layout, at::Tensor flat,
                   const std::optional<ReplicatedParams>& base = {});

  [[nodiscard]] at::Tensor gather_embedding() const override { return embedding_; }
  [[nodiscard]] LayerWeights gather_layer(int layer) const override { return layers_[layer]; }
  [[nodiscard]] HeadWeights gather_head() const override { return head_; }
  [[nodiscard]] const at::Tensor& flat() const { return flat_; }

 private:
  at::Tensor flat_;
  at::Tensor embedding_;
  std::vector<LayerWeights> layers_;
  HeadWeights head_;
};

}  // namespace sluice
