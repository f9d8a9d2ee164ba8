#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "kernels/choice.h"
#include "model/spec/model_spec.h"

namespace sluice {

// Runs one kernel at this model's sizes, forward and backward, and returns all its results. If the
// kernel is disabled, its plain twin runs instead. The input is random, but the same in every call.
std::vector<at::Tensor> exercise(Kernel kernel, const ModelSpec& model, int block_size,
                                 const at::TensorOptions& options);

}  // namespace sluice
