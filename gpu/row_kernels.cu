#include <cuda_bf16.h>

#include "gpu/block_team.h"
#include "gpu/launch.h"

namespace sluice::gpu {
namespace {

template <class Value, class Kernel>
__global__ void __launch_bounds__(BlockTeam::kMostThreads) for_each_row(const Kernel kernel) {
  kernel.template run<Value>(blockIdx.x, BlockTeam());
}

template <class Kernel>
void launch(const Kernel& kernel, kernels::Extent extent) {
  const auto run =
      extent.bfloat16 ? for_each_row<__nv_bfloat16, Kernel> : for_each_row<float, Kernel>;
  run<<<extent.rows, BlockTeam::threads_for(extent.width), 0, cudaStreamLegacy>>>(kernel);
}

}  // namespace

cudaError_t launch_row_kernel(const kernels::RowKernel& kernel, kernels::Extent extent) {
  std::visit([&](const auto& chosen) { launch(chosen, extent); }, kernel);
  return cudaGetLastError();
}

}  // namespace sluice::gpu
