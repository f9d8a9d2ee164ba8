#include <cuda_bf16.h>

#include "gpu/decode_kernel.h"
#include "gpu/launch.h"

namespace sluice::gpu {

cudaError_t launch_decode_kernel(const DecodeProblem& problem, bool bfloat16) {
  const auto kernel =
      bfloat16 ? decode_kernel_for<__nv_bfloat16>(problem) : decode_kernel_for<float>(problem);
  const dim3 blocks(problem.sequences, problem.heads / kernel.heads_at_once);
  kernel.run<<<blocks, kThreads, 0, cudaStreamLegacy>>>(problem);
  return cudaGetLastError();
}

}  // namespace sluice::gpu
