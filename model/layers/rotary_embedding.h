#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "model/spec/model_spec.h"

namespace sluice {

// The rotary position embeddings (RoPE) of one batch, whose tokens have these positions. Layers
// that rotate alike share their tables.
class RotaryEmbeddings {
 public:
  RotaryEmbeddings(const ModelSpec& model, const std::vector<std::int64_t>& positions,
                   at::Device device);

  // `rope` must be one of the model's, and `heads` is [tokens, heads, head_dim].
  at::Tensor operator()(const RopeSpec& rope, const at::Tensor& heads) const;

 private:
  struct Tables {
    RopeSpec rope;
    at::Tensor cos;
    at::Tensor sin;
  };

  std::vector<Tables> tables_;
};

}  // namespace sluice
