#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/row_kernel.h"

namespace sluice {

// Runs the plain twin of a row kernel (see kernels/rows.h): a reference implementation in ordinary
// LibTorch operations. `options` gives the device that holds the kernel's memory, and the dtype of
// its values.
void run_plain_twin(const kernels::RowKernel& kernel, std::int64_t rows,
                    const at::TensorOptions& options);

}  // namespace sluice
