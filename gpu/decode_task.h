#pragma once

#include <cmath>

#include "gpu/block_threads.h"
#include "gpu/decode_problem.h"

#ifdef __CUDACC__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

// What the decode kernel's two ways of computing a task have in common, in C++17.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's members are not device functions.
namespace sluice::gpu {

// A warp computes this many columns of its result. A wider head takes two warps.
inline constexpr int kWarpColumns = 128;
// An online softmax starts from this largest score, which is finite so that it can be subtracted.
inline constexpr float kLeastScore = -1e30F;

// The 16 bytes that a thread loads or stores at once.
template <class Word>
struct alignas(16) Packet {
  Word at[4];

  __device__ static Packet load(const void* from) { return *static_cast<const Packet*>(from); }
  __device__ void store(void* to) const { *static_cast<Packet*>(to) = *this; }
};

// Finds the data of one task for one KV head. A place is a position in the task's chunk, in which
// every block counts as full.
struct TaskView {
  const DecodeProblem& problem;
  DecodeTask task;
  int kv_head;
  int first_column;

  [[nodiscard]] __device__ const SlotRange* table() const {
    return problem.tables + (std::int64_t{task.table} * problem.table_width) + task.first_range;
  }
  [[nodiscard]] __device__ int places() const {
    return ((task.ranges - 1) * problem.block_size) + table()[task.ranges - 1].count;
  }
  [[nodiscard]] __device__ float scale() const {
    return 1 / sqrtf(static_cast<float>(problem.head_dim));
  }

  // An unused slot may hold NaN, so an empty place stands for a slot of the context instead.
  struct Place {
    std::int64_t offset;  // The index of its key's first value, and likewise of its value's.
    bool is_empty;
  };
  [[nodiscard]] __device__ Place place(int index) const {
    const int entry = index / problem.block_size;
    const SlotRange range = table()[entry < task.ranges ? entry : 0];
    const int within = index % problem.block_size;
    const bool is_empty = entry >= task.ranges || within >= range.count;
    const std::int64_t slot = range.first + (is_empty ? 0 : within);
    return {((slot * problem.kv_heads) + kv_head) * problem.head_dim, is_empty};
  }

  struct Query {
    std::int64_t offset;   // The index of its first value.
    std::int64_t partial;  // The index of its result's log-sum-exp.
  };
  [[nodiscard]] __device__ Query query(int index) const {
    const int sharers = problem.heads / problem.kv_heads;
    const DecodeSequence sequence = problem.sequences[(task.first_query + index) / sharers];
    const int head = (kv_head * sharers) + ((task.first_query + index) % sharers);
    return {((std::int64_t{sequence.row} * problem.heads) + head) * problem.head_dim,
            (std::int64_t{sequence.first_partial + task.partial} * problem.heads) + head};
  }
};

}  // namespace sluice::gpu
// NOLINTEND(modernize-avoid-c-arrays)
