#pragma once

#include <ATen/core/Tensor.h>

namespace sluice {

// Works like at::zeros, for a tensor of a model's size. On a CPU the pages are cleared on first
// use, so that a learner can publish its weights before it has touched its gradient and optimizer
// moments.
at::Tensor flat_zeros(std::int64_t count, const at::TensorOptions& options);

}  // namespace sluice
