#pragma once

#include <ATen/core/Tensor.h>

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
at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon);
// heads: [tokens, heads, head_dim]. cos and sin: [tokens, head_dim / 2], in float32.
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin);
at::Tensor swiglu(const at::Tensor& gate_up);  // Maps [tokens, 2 * n] to [tokens, n].

}  // namespace sluice::ops
