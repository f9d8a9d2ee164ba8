#pragma once

#include <ATen/core/Tensor.h>

#include <utility>

// A layer's steps between its products, each in one pass and in float32 throughout. Their plain
// twins are in model/steps.h.
namespace sluice::cpu {

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon);
// The gradients of the input and the weight.
std::pair<at::Tensor, at::Tensor> rms_norm_backward(const at::Tensor& input,
                                                    const at::Tensor& weight, double epsilon,
                                                    const at::Tensor& gradient);

// With `sign` -1 it turns back, which is also its gradient.
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin,
                  float sign);

at::Tensor swiglu(const at::Tensor& gate_up);
at::Tensor swiglu_backward(const at::Tensor& gate_up, const at::Tensor& gradient);

}  // namespace sluice::cpu
