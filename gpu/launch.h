#pragma once

#include <cuda_runtime_api.h>

#include "gpu/decode_problem.h"
#include "kernels/row_kernel.h"

// Between kernels.cu, which is C++17, and the rest of Sluice.
namespace sluice::gpu {

cudaError_t launch_row_kernel(const kernels::RowKernel& kernel, kernels::Extent extent);
cudaError_t launch_decode_kernel(const DecodeProblem& problem, bool bfloat16);

}  // namespace sluice::gpu
