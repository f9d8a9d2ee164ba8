#pragma once

#include <ATen/core/Tensor.h>

namespace sluice {

// Works like at::zeros, for a tensor of a model's size. On a CPU the pages are cleared on first
// use, so that a learner can publish its weights before it has touched its gradient and optimizer
// moments.
at::Tensor flat_zeros(std::int64_t count, const at::TensorOptions& options);

// Does the same for a tensor that lasts as long as its process. On a GPU its memory is an
// allocation of its own, which other processes can open by CUDA IPC.
at::Tensor shareable_zeros(std::int64_t count, const at::TensorOptions& options);

// Returns float32 zeros in pinned host memory, to and from which a GPU copies asynchronously.
at::Tensor pinned_zeros(std::int64_t count);

}  // namespace sluice
