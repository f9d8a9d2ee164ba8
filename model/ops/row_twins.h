#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/row_kernel.h"

namespace sluice {

// Does what the kernel does to its `rows`, in plain LibTorch. `options` has the device on which
// the kernel's memory is, and the type of its Values.
void run_plain_twin(const kernels::RowKernel& kernel, std::int64_t rows,
                    const at::TensorOptions& options);

}  // namespace sluice
