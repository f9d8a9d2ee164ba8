#pragma once

#include <ATen/core/Tensor.h>

// Matmuls without gradients, using the device's fastest kernel.
namespace sluice::ops {

at::Tensor matmul(const at::Tensor& left, const at::Tensor& right);

// Works like `matmul`, but the float32 sums are not rounded to the dtype of `left` and `right`.
at::Tensor matmul_float32(const at::Tensor& left, const at::Tensor& right);

// Adds left * right to `sum`, which is float32 whatever the operands' dtype.
void add_matmul(const at::Tensor& sum, const at::Tensor& left, const at::Tensor& right);

}  // namespace sluice::ops
