#pragma once

#include <ATen/core/Tensor.h>

#include <utility>

#include "model/spec/layer_spec.h"

// The operations of a layer, like torch.nn.functional, on any device and with or without gradients.
namespace sluice::ops {

// A matrix, and the float32 sum of its gradients. Autograd would allocate each gradient anew and in
// the matrix's dtype, so the backward pass adds to `weight_grad` directly.
struct LinearWeights {
  at::Tensor weight;  // [outputs, inputs]
  at::Tensor bias{};
  at::Tensor weight_grad{};  // Undefined if the matrix is not trained.
};

at::Tensor linear(const at::Tensor& input, const LinearWeights& weights);
at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, const NormSpec& norm);
// Returns residual + update, and the norm of that sum. Without gradients this takes one kernel.
std::pair<at::Tensor, at::Tensor> add_rms_norm(const at::Tensor& residual, const at::Tensor& update,
                                               const at::Tensor& weight, const NormSpec& norm);
// heads: [tokens, heads, head_dim]. cos and sin: [tokens, pairs], in float32. Only the first
// 2 * pairs values of each head rotate.
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin);
// Maps [tokens, 2 * n] to [tokens, n], which is the activation of the first half times the second.
at::Tensor swiglu(const at::Tensor& gate_up, Activation activation = Activation::kSilu);

}  // namespace sluice::ops
