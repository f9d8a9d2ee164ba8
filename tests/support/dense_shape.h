#pragma once

#include "model/spec/model_spec.h"

namespace sluice {

// The sizes of a model whose layers are all alike, for a test to set one by one.
struct DenseShape {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  int layers = 1;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  bool tied = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;

  [[nodiscard]] ModelSpec spec() const {
    const LayerSpec layer{
        AttentionSpec{heads, kv_heads, head_dim, {10'000}, qkv_bias, output_bias, qk_norm},
        MlpSpec{intermediate, mlp_bias},
        {1e-6}};
    return {vocabulary, context, hidden, std::vector(layers, layer), layer.norm, tied, 0.2, {}, {}};
  }
};

}  // namespace sluice
