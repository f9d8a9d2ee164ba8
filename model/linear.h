#pragma once

#include <ATen/core/Tensor.h>

namespace sluice {

// at::linear, by the fastest way that this LibTorch has. `bias` may be undefined.
at::Tensor project(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});

}  // namespace sluice
