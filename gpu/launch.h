#pragma once

#include <cuda_runtime_api.h>

#include "gpu/decode_problem.h"
#include "kernels/row_kernel.h"

// The kernel launchers of kernels.cu, which is compiled as C++17, for the rest of Sluice to call.
namespace sluice::gpu {

cudaError_t launch_row_kernel(const kernels::RowKernel& kernel, kernels::Extent extent,
                              cudaStream_t stream);
cudaError_t launch_decode_kernel(const DecodeProblem& problem, bool bfloat16, cudaStream_t stream);

}  // namespace sluice::gpu
