#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <utility>

#include "model/ops/grouped_linear.h"
#include "model/spec/layout.h"

namespace sluice {

// The parameters of a layer's mixer or feed-forward network, indexed by the `Param` enum of that
// sublayer's spec. The norms around the two are held in the same way.
struct Sublayer {
  std::span<const Param<at::Tensor>> weights;
  // A backward pass adds the matrices' gradients to these float32 tensors. The span is empty if
  // nothing is trained. Autograd holds the gradients of the other parameters.
  std::span<const Param<at::Tensor>> grads;
  NormSpec norm;

  // These two include the matrix's LoRA adapter, if it has one.
  [[nodiscard]] at::Tensor linear(int param, const at::Tensor& input) const;
  [[nodiscard]] at::Tensor experts(int param, const at::Tensor& input,
                                   const ops::ExpertRows& rows) const;
  // A norm that the layer lacks returns its input.
  [[nodiscard]] at::Tensor rms_norm(int param, const at::Tensor& input) const;
  // Returns residual + scale * update, and the norm of that sum.
  [[nodiscard]] std::pair<at::Tensor, at::Tensor> add_rms_norm(int param,
                                                               const at::Tensor& residual,
                                                               const at::Tensor& update,
                                                               double scale) const;
};

}  // namespace sluice
