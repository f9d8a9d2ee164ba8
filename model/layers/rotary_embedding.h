#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "model/spec/model_spec.h"

namespace sluice {

// The frequencies of a model's rotary position embeddings (RoPE), on a device. Layers that rotate
// alike share an entry.
struct RopeFrequencies {
  RopeFrequencies(const ModelSpec& model, at::Device device);

  std::vector<RopeSpec> ropes;
  std::vector<at::Tensor> inverse;
};

// The rotations of one batch, whose tokens have these `positions`.
class RotaryEmbeddings {
 public:
  RotaryEmbeddings(const RopeFrequencies& frequencies, const at::Tensor& positions);

  struct Tables {
    RopeSpec rope;
    at::Tensor cos;  // [tokens, pairs], in float32.
    at::Tensor sin;
  };
  [[nodiscard]] const Tables& of(const RopeSpec& rope) const;  // It must be one of the model's.

 private:
  std::vector<Tables> tables_;
};

}  // namespace sluice
