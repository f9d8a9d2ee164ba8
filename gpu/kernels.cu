// Compiles the row kernels and the decode kernel with nvcc, and launches them on the default
// stream.

#include <cuda_bf16.h>

#include "gpu/grids.h"
#include "gpu/launch.h"

namespace sluice::gpu {
namespace {

struct OnDefaultStream {
  template <class Argument>
  void operator()(void (*kernel)(Argument), Grid grid, const Argument& argument) const {
    const dim3 blocks(grid.blocks_x, grid.blocks_y);
    kernel<<<blocks, grid.threads, 0, cudaStreamLegacy>>>(argument);
  }
};

}  // namespace

cudaError_t launch_row_kernel(const kernels::RowKernel& kernel, kernels::Extent extent) {
  launch_rows<__nv_bfloat16>(kernel, extent, OnDefaultStream());
  return cudaGetLastError();
}

cudaError_t launch_decode_kernel(const DecodeProblem& problem, bool bfloat16) {
  if (bfloat16) {
    launch_decode<__nv_bfloat16>(problem, OnDefaultStream());
  } else {
    launch_decode<float>(problem, OnDefaultStream());
  }
  return cudaGetLastError();
}

}  // namespace sluice::gpu
