// Compiles the row kernels and the decode kernel with nvcc, and launches them.

#include <cuda_bf16.h>

#include <variant>

#include "gpu/grids.h"
#include "gpu/launch.h"

namespace sluice::gpu {
namespace {

struct OnStream {
  static constexpr int kMostDecodeBlocks = 4096;

  cudaStream_t stream;

  template <class Argument>
  void operator()(void (*kernel)(Argument), Grid grid, const Argument& argument) const {
    const dim3 blocks(grid.blocks_x, grid.blocks_y);
    kernel<<<blocks, grid.threads, 0, stream>>>(argument);
  }
};

}  // namespace

cudaError_t launch_row_kernel(const kernels::RowKernel& kernel, kernels::Extent extent,
                              cudaStream_t stream) {
  std::visit(
      [&](const auto& chosen) { launch_rows<__nv_bfloat16>(chosen, extent, OnStream{stream}); },
      kernel);
  return cudaGetLastError();
}

cudaError_t launch_decode_kernel(const DecodeProblem& problem, bool bfloat16, cudaStream_t stream) {
  launch_decode<__nv_bfloat16>(problem, bfloat16, OnStream{stream});
  return cudaGetLastError();
}

}  // namespace sluice::gpu
