#pragma once

#include <algorithm>

#include "gpu/block_threads.h"
#include "gpu/decode_kernel.h"
#include "kernels/row_kernel.h"

// Chooses which GPU kernel runs, and on how many blocks and threads, in C++17. The caller supplies
// `launch(kernel, grid, argument)`, which is a CUDA launch in kernels.cu and an emulation in the
// tests. Its `kMostDecodeBlocks` bounds the decode kernel's grid, whose warps then take several
// tasks.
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
template <>
inline constexpr int kRowBlocksAtOnce<kernels::Rotate> = 1;

// Blocks of a single warp would leave half of a multiprocessor empty, so this many rows that need
// only a warp each share a block.
inline constexpr int kNarrowRows = 4;

template <class Kernel>
struct RowLaunch {
  Kernel kernel;
  std::int64_t rows;
  int threads_per_row;
};

template <class Value, class Kernel>
__global__ void __launch_bounds__(BlockThreads::kMaxThreads, kRowBlocksAtOnce<Kernel>)
    row_kernel(const RowLaunch<Kernel> launch) {
  const bool is_narrow = launch.threads_per_row == kWarp;
  const auto thread = static_cast<int>(threadIdx.x);
  const std::int64_t block = blockIdx.x;
  const std::int64_t row = is_narrow ? (block * kNarrowRows) + (thread / kWarp) : block;
  if (row >= launch.rows) return;
  launch.kernel.template run<Value>(
      row, BlockThreads(is_narrow ? thread % kWarp : thread, launch.threads_per_row));
}

template <class Bfloat16, class Kernel, class Launch>
void launch_rows(const Kernel& kernel, kernels::Extent extent, Launch launch) {
  const unsigned threads = BlockThreads::threads_for(extent.width);
  const unsigned rows_per_block = threads == kWarp ? kNarrowRows : 1;
  launch(extent.bfloat16 ? row_kernel<Bfloat16, Kernel> : row_kernel<float, Kernel>,
         Grid{(extent.rows + rows_per_block - 1) / rows_per_block, 1, threads * rows_per_block},
         RowLaunch<Kernel>{kernel, extent.rows, static_cast<int>(threads)});
}

template <class Bfloat16, class Launch>
void launch_decode(const DecodeProblem& problem, bool bfloat16, Launch launch) {
  const int warps_per_head = (problem.head_dim + kWarpColumns - 1) / kWarpColumns;
  auto* kernel = decode_kernel<Float32Decode>;
  if (bfloat16) {
    kernel = warps_per_head == 1 ? decode_kernel<Bfloat16Decode<kWarpColumns>>
                                 : decode_kernel<Bfloat16Decode<kMaxHeadSize>>;
  }
  const int blocks = (problem.task_count + kDecodeWarps - 1) / kDecodeWarps;
  launch(kernel,
         Grid{std::min(blocks, Launch::kMostDecodeBlocks),
              std::int64_t{problem.kv_heads} * warps_per_head, kDecodeWarps * kWarp},
         problem);
  launch_rows<Bfloat16>(
      MergePartials{problem},
      {std::int64_t{problem.sequence_count} * problem.heads, problem.head_dim, bfloat16}, launch);
}

}  // namespace sluice::gpu
