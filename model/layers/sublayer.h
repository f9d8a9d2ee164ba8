#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/spec/layout.h"

namespace sluice {

// The parameters of a layer's mixer (its attention) or feed-forward network, indexed by the `Param`
// enum of that sublayer's spec.
struct Sublayer {
  std::span<const Param<at::Tensor>> weights;
  // A backward pass adds the matrices' gradients to these float32 tensors. The span is empty if
  // nothing is trained. Autograd holds the gradients of the norms and biases.
  std::span<const Param<at::Tensor>> grads;
  NormSpec norm;

  // This includes the matrix's LoRA adapter, if it has one.
  [[nodiscard]] at::Tensor linear(int param, const at::Tensor& input) const;
  [[nodiscard]] at::Tensor rms_norm(int param, const at::Tensor& input) const;
};

}  // namespace sluice
