#pragma once

#include <ATen/core/Tensor.h>

namespace sluice {

// As at::zeros, for a tensor of a model's size. On a CPU its pages are cleared when they are first
// used, so that a learner can publish its weights before it has touched gradient and moments.
at::Tensor flat_zeros(std::int64_t count, const at::TensorOptions& options);

}  // namespace sluice
