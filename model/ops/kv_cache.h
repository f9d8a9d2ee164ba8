#pragma once

#include <ATen/core/Tensor.h>

#include "model/spec/layer_spec.h"

namespace sluice {

// What a layer does to its QKV matmul's output before attention. A tensor is undefined if the layer
// lacks that step.
struct QkvSteps {
  at::Tensor bias;
  at::Tensor query_norm{};  // These two norms cover each head.
  at::Tensor key_norm{};
  NormSpec norm;
  at::Tensor cos{};
  at::Tensor sin{};
  double query_scale = 1;
};

// One layer's KV cache in a generation server, with the places of a batch's tokens in it.
struct KvCache {
  at::Tensor keys;  // [slots, kv_heads, head_dim]
  at::Tensor values;
  at::Tensor slots;  // [tokens]

  void write(const at::Tensor& new_keys, const at::Tensor& new_values) const;
  // Applies `steps` to `qkv` [tokens, all heads * head_dim], writes the keys and values, and
  // returns the queries [tokens, heads, head_dim], all in one kernel. That kernel overwrites `qkv`.
  [[nodiscard]] at::Tensor write_fused(const at::Tensor& qkv, const QkvSteps& steps) const;
};

}  // namespace sluice
