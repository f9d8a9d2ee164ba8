#pragma once

#include <ATen/core/Tensor.h>

// The steps of a layer, with or without gradients. A CPU has a kernel for each; other devices use
// the plain twins, against which those are tested.
namespace sluice {

at::Tensor project(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});
at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon);
// heads: [tokens, heads, head_size]. cos and sin: [tokens, head_size / 2], in float32.
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin);
at::Tensor swiglu(const at::Tensor& gate_up);  // [tokens, 2 * n] to [tokens, n].

namespace plain {

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon);
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin);
at::Tensor swiglu(const at::Tensor& gate_up);

}  // namespace plain
}  // namespace sluice
