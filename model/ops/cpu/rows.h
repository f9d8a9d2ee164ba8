#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/row_kernel.h"

namespace sluice::cpu {

// Runs a row kernel (see kernels/rows.h) on all CPU cores.
void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent);

// Calls `work` with a value of the tensor's type: float or bfloat16.
void with_value_type(const at::Tensor& tensor, const auto& work) {
  tensor.scalar_type() == at::kFloat ? work(float()) : work(at::BFloat16());
}

}  // namespace sluice::cpu
