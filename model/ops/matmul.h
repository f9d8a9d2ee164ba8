#pragma once

#include <ATen/core/Tensor.h>

// Matrix products without gradients, by the fastest way that the device has.
namespace sluice::ops {

at::Tensor matmul(const at::Tensor& left, const at::Tensor& right);

// The same, but the float32 sums are not rounded to the type of `left` and `right`.
at::Tensor matmul_float32(const at::Tensor& left, const at::Tensor& right);

// `sum` is float32, whatever the other two are.
void add_matmul(const at::Tensor& sum, const at::Tensor& left, const at::Tensor& right);

}  // namespace sluice::ops
