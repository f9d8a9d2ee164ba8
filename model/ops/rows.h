#pragma once

#include <ATen/core/Tensor.h>

#include "gpu/gpu.h"
#include "kernels/row_kernel.h"
#include "model/ops/cpu/rows.h"
#include "model/ops/row_twins.h"
#include "runtime/base/errors.h"

// Runs row kernels (see kernels/rows.h) on tensors. A kernel that the user has disabled is replaced
// by its plain twin, the LibTorch reference implementation.
namespace sluice {

inline bool has_contiguous_rows(const at::Tensor& tensor) {
  for (std::int64_t dim = tensor.dim() - 1, dense = 1; dim > 0; dense *= tensor.size(dim--)) {
    if (tensor.size(dim) != 1 && tensor.stride(dim) != dense) return false;
  }
  return true;
}

// A one-dimensional tensor counts as one row.
inline kernels::Matrix matrix_of(const at::Tensor& tensor) {
  INVARIANT(tensor.dim() == 1 ? tensor.is_contiguous() : has_contiguous_rows(tensor));
  return {tensor.data_ptr(), tensor.stride(0)};
}

// Runs `kernel` with the device and dtype of `like`. On a GPU the kernel is only queued.
inline void run_rows(const kernels::RowKernel& kernel, std::int64_t rows, std::int64_t width,
                     const at::Tensor& like) {
  if (rows == 0) return;
  if (!is_enabled(kernels::kind_of(kernel))) return run_plain_twin(kernel, rows, like.options());
  const kernels::Extent extent{rows, width, like.scalar_type() == at::kBFloat16};
  like.is_cpu() ? cpu::run_rows(kernel, extent) : gpu::backend().run_rows(kernel, extent);
}

}  // namespace sluice
