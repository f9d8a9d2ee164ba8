#pragma once

#include <variant>

#include "gpu/block_threads.h"
#include "gpu/decode_kernel.h"
#include "kernels/row_kernel.h"

// Chooses which GPU kernel runs, and on how many blocks and threads, in C++17. The caller supplies
// `launch(kernel, grid, argument)`, which is a CUDA launch in kernels.cu and an emulation in the
// tests.
namespace sluice::gpu {

struct Grid {
  std::int64_t blocks_x;
  std::int64_t blocks_y;
  unsigned threads;
};

// The thread blocks of the largest size that must fit on one multiprocessor, which bounds a
// thread's registers. Left to choose for itself, the compiler spills some.
template <class Kernel>
inline constexpr int kRowBlocksAtOnce = 2;
template <>
inline constexpr int kRowBlocksAtOnce<kernels::DeltaStep> = 1;

template <class Value, class Kernel>
__global__ void __launch_bounds__(BlockThreads::kMaxThreads, kRowBlocksAtOnce<Kernel>)
    row_kernel(const Kernel kernel) {
  kernel.template run<Value>(blockIdx.x, BlockThreads());
}

template <class Bfloat16, class Launch>
void launch_rows(const kernels::RowKernel& kernel, kernels::Extent extent, Launch launch) {
  const Grid grid{extent.rows, 1, BlockThreads::threads_for(extent.width)};
  std::visit(
      [&](const auto& chosen) {
        using Kernel = std::decay_t<decltype(chosen)>;
        launch(extent.bfloat16 ? row_kernel<Bfloat16, Kernel> : row_kernel<float, Kernel>, grid,
               chosen);
      },
      kernel);
}

// A thread block takes the largest number of query heads, up to kHeads, that evenly divides the
// query heads of one KV head.
template <class Value, int kWidth, int kHeads, class Launch>
void launch_decode_of_width(const DecodeProblem& problem, Launch launch) {
  if constexpr (kHeads > 1) {
    if (problem.heads / problem.kv_heads % kHeads != 0)
      return launch_decode_of_width<Value, kWidth, kHeads - 1>(problem, launch);
  }
  launch(decode_kernel<Value, kHeads, kWidth>,
         Grid{problem.count, problem.heads / kHeads, kThreads}, problem);
}

// A head of twice the size needs twice the registers, so a thread block takes half as many.
template <class Value, class Launch>
void launch_decode(const DecodeProblem& problem, Launch launch) {
  if (problem.head_dim <= kUsualHeadSize)
    return launch_decode_of_width<Value, kUsualHeadSize, kMaxHeads>(problem, launch);
  launch_decode_of_width<Value, kMaxHeadSize, kMaxHeads / 2>(problem, launch);
}

}  // namespace sluice::gpu
