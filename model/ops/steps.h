#pragma once

#include <ATen/core/Tensor.h>

// The steps of a layer, on any device, with or without gradients.
namespace sluice {

// A matrix, and the float32 sum of its gradients. Autograd would make each gradient anew and in the
// matrix's type, so a backward pass adds to `sum` itself.
struct Projection {
  at::Tensor weight;  // [outputs, inputs]
  at::Tensor bias{};
  at::Tensor sum{};  // Undefined if the matrix is not trained.
};

at::Tensor project(const at::Tensor& input, const Projection& projection);
at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon);
// heads: [tokens, heads, head_size]. cos and sin: [tokens, head_size / 2], in float32.
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin);
at::Tensor swiglu(const at::Tensor& gate_up);  // [tokens, 2 * n] to [tokens, n].

}  // namespace sluice
