#pragma once

#include "gpu/decode_bfloat16.h"
#include "gpu/decode_float32.h"

// The two kernels of paged decode attention (see decode_problem.h), in C++17. The strict device
// runs this same source on a CPU.
namespace sluice::gpu {

inline constexpr int kDecodeWarps = 4;  // The warps of a block, which do not work together.
// The blocks resident on one multiprocessor. With more, a thread would spill registers.
inline constexpr int kDecodeBlocksAtOnce = 2;

// The grid's x axis goes through the tasks, and its y axis through the KV heads' columns. The tasks
// of one chunk of a prompt are neighbours, so all but the first find that chunk in the GPU's cache.
template <class Decode>
__global__ void __launch_bounds__(kDecodeWarps* kWarp, kDecodeBlocksAtOnce)
    decode_kernel(const DecodeProblem problem) {
  const auto thread = static_cast<int>(threadIdx.x);
  const auto y = static_cast<int>(blockIdx.y);
  const int first = (static_cast<int>(blockIdx.x) * kDecodeWarps) + (thread / kWarp);
  const int step = static_cast<int>(gridDim.x) * kDecodeWarps;
  for (int index = first; index < problem.task_count; index += step) {
    const TaskView view{problem, problem.tasks[index], y % problem.kv_heads,
                        y / problem.kv_heads * kWarpColumns};
    if (view.task.queries == 0) return;
    Decode(view, thread % kWarp).run();
  }
}

// A row kernel (see kernels/rows.h), whose row is one head of one sequence.
struct MergePartials {
  DecodeProblem problem;

  template <class Value, class Threads>
  __device__ void run(std::int64_t row, const Threads& threads) const {
    const std::int64_t heads = problem.heads;
    const int size = problem.head_dim;
    const DecodeSequence sequence = problem.sequences[row / heads];
    const std::int64_t first = (sequence.first_partial * heads) + (row % heads);
    const float* logsumexps = problem.logsumexps + first;
    const float* partials = problem.partials + (first * size);
    const int count = sequence.partials;
    const float top = threads.largest(count, [=](int i) { return logsumexps[i * heads]; });
    const auto weight = [=](int i) { return Threads::exp(logsumexps[i * heads] - top); };
    const float total = threads.sum(count, weight);
    const std::int64_t output = ((sequence.row * heads) + (row % heads)) * size;
    threads.fill(static_cast<Value*>(problem.output) + output, size, [=](int column) {
      float sum = 0;
      for (int i = 0; i < count; ++i) sum += weight(i) * partials[(i * heads * size) + column];
      return sum / total;
    });
  }
};

}  // namespace sluice::gpu
