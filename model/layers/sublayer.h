#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/spec/layout.h"

namespace sluice {

// The parameters of a layer's mixer or feed-forward network, by the index that its spec gives them.
struct Sublayer {
  std::span<const Param<at::Tensor>> weights;
  // A backward pass adds the matrices' gradients to these, which are float32. They are empty if
  // nothing is trained. Autograd has the gradients of the norms and biases.
  std::span<const Param<at::Tensor>> grads;
  NormSpec norm;

  [[nodiscard]] at::Tensor linear(int param, const at::Tensor& input) const;  // With any adapter.
  [[nodiscard]] at::Tensor rms_norm(int param, const at::Tensor& input) const;
};

}  // namespace sluice
