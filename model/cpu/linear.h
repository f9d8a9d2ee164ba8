#pragma once

#include <ATen/core/Tensor.h>

namespace sluice::cpu {

// input [tokens, in] times the transpose of weight [out, in].
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight);

}  // namespace sluice::cpu
