#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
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

// Views one layer's parameters in `values`, which are the flat buffer's elements from `origin` on.
LayerWeights view_layer(const Layout& layout, int layer, const at::Tensor& values,
                        std::int64_t origin);

// Provides a model's parameters one unit (the embedding, a layer or the head) at a time. Tensors
// that the layout lacks are undefined.
//
// A store may have to fetch a unit from other ranks, which must then all make the same calls. Such
// a store frees the embedding and the head once their tensors are destroyed. A layer's tensors
// always have the same memory, but that holds the layer's values only until another layer, other
// than a neighbour, is gathered or prefetched.
class ParamStore {
 public:
  virtual ~ParamStore() = default;

  [[nodiscard]] virtual at::Tensor gather_embedding() const = 0;
  [[nodiscard]] virtual LayerWeights gather_layer(int layer) const = 0;
  [[nodiscard]] virtual HeadWeights gather_head() const = 0;
  virtual void prefetch_layer(int /*layer*/) const {}  // Starts to fetch, and does not wait.
};
using SharedParams = std::shared_ptr<const ParamStore>;

// A store that holds every unit, as views of one flat tensor of weights or of their gradient.
class ReplicatedParams final : public ParamStore {
 public:
  ReplicatedParams(const Layout& layout, const at::Tensor& flat);

  [[nodiscard]] at::Tensor gather_embedding() const override { return embedding_; }
  [[nodiscard]] LayerWeights gather_layer(int layer) const override { return layers_[layer]; }
  [[nodiscard]] HeadWeights gather_head() const override { return head_; }

 private:
  at::Tensor embedding_;
  std::vector<LayerWeights> layers_;
  HeadWeights head_;
};

// Returns the frozen model with the `trained` LoRA adapters, or just `trained` if `frozen` is null.
SharedParams on_top_of(SharedParams frozen, SharedParams trained);

}  // namespace sluice
