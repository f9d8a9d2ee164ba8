#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/token_batch.h"
#include "model/transformer.h"

// The CPU's kernels as operations that autograd can go back through.
namespace sluice::cpu {

at::Tensor norm_step(const at::Tensor& input, const at::Tensor& weight, double epsilon);
at::Tensor rotation_step(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin);
at::Tensor swiglu_step(const at::Tensor& gate_up);
Attend attention_step(std::span<const Span> spans);

// If `weight` has a gradient already when this goes backward, the product adds to it in place.
at::Tensor linear_step(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);

}  // namespace sluice::cpu
