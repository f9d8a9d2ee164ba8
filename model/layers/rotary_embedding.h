#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "model/spec/layer_spec.h"

namespace sluice {

// The rotary position embedding (RoPE) of one batch, whose tokens have these positions.
class RotaryEmbedding {
 public:
  RotaryEmbedding(const AttentionSpec& attention, const std::vector<std::int64_t>& positions,
                  at::Device device);
  at::Tensor operator()(const at::Tensor& heads) const;  // [tokens, heads, head_dim]

 private:
  at::Tensor cos_;
  at::Tensor sin_;
};

}  // namespace sluice
