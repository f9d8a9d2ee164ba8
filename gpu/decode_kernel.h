#pragma once

#include <cmath>

#include "gpu/block_threads.h"
#include "gpu/decode_problem.h"

#ifdef __CUDACC__
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(count) PRAGMA(unroll count)
#else
#define UNROLL(count)
#endif

// The paged decode-attention kernel, in C++17. A test also runs this same source on CPU threads.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's members are not device functions.
namespace sluice::gpu {

// The threads in a block, and the context positions in a tile.
inline constexpr int kThreads = 128;
inline constexpr int kWarps = kThreads / kWarp;
// The kernel is compiled for heads of up to this size, and again for those up to kMaxHeadSize.
inline constexpr int kUsualHeadSize = 128;
// The most query heads in a thread block. Loops over heads are unrolled this far, since a count of
// 1 would forbid unrolling, and so push the thread's arrays out of its registers.
inline constexpr int kMaxHeads = 8;
// The thread blocks resident on one multiprocessor. If the compiler aimed at more, it would spill
// registers.
inline constexpr int kBlocksAtOnce = 3;

template <class Value, int kCount>
struct alignas(kCount * sizeof(Value)) Packet {
  Value values[kCount];

  __device__ static Packet at(const Value* from) { return *reinterpret_cast<const Packet*>(from); }
  __device__ float operator[](int i) const { return static_cast<float>(values[i]); }
};

// One thread block's work: kHeads query heads of one sequence that share a KV head, so that keys
// and values are read once for them all. The block goes through the context a tile at a time. Each
// warp takes a quarter of each tile and keeps its own online softmax, and the four are merged at
// the end. A head has at most kWidth values.
template <class Value, int kHeads, int kWidth>
class DecodeBlock {
 public:
  // Each thread of a warp sums this many columns of the values.
  static constexpr int kColumns = kWidth / kWarp;

  struct Shared {
    alignas(16) float queries[kHeads][kWidth];
    alignas(16) float weights[kThreads][kHeads];
    std::int64_t offsets[kThreads];
    float largest[kWarps][kHeads];
    float totals[kWarps][kHeads];
    float sums[kWarps][kHeads][kWidth];
  };

  __device__ DecodeBlock(const DecodeProblem& problem, Shared& shared)
      : problem_(problem), shared_(shared) {}

  __device__ void run() {
    const DecodeSequence sequence = problem_.sequences[blockIdx.x];
    const std::int64_t row = ((std::int64_t{sequence.row} * problem_.heads) + first_head_) * size_;
    const Value* queries = static_cast<const Value*>(problem_.queries) + row;
    const float scale = 1 / sqrtf(static_cast<float>(size_));
    for (int i = thread_; i < kHeads * size_; i += kThreads) {
      shared_.queries[i / size_][i % size_] = static_cast<float>(queries[i]) * scale;
    }
    // The start is finite, since a warp may get no position.
    for (float& largest : largest_) largest = -1e30F;
    const SlotRange* table =
        problem_.tables + (std::int64_t{sequence.table} * problem_.table_width);
    const int block_size = problem_.block_size;
    const int end = ((sequence.ranges - 1) * block_size) + table[sequence.ranges - 1].count;
    for (int tile = 0; tile < end; tile += kThreads) {
      const int place = tile + thread_;
      const SlotRange range = table[place < end ? place / block_size : 0];
      const bool counts = place < end && place % block_size < range.count;
      __syncthreads();
      weigh(range.first + (counts ? place % block_size : 0), counts);
      __syncthreads();
      if (tile + (warp_ * kWarp) < end) add_values();
    }
    join(static_cast<Value*>(problem_.output) + row);
  }

 private:
  static constexpr int kValuesAtOnce =
      64 / kColumns;  // More loads in flight would spill registers.

  // Each thread scores one slot. An unused slot may hold NaN, so a thread whose position is empty
  // reads a slot of the context instead, and gives that slot a weight of 0.
  __device__ void weigh(std::int64_t slot, bool counts) {
    const int kv_head = first_head_ / (problem_.heads / problem_.kv_heads);
    const std::int64_t offset = ((slot * problem_.kv_heads) + kv_head) * size_;
    shared_.offsets[thread_] = offset;
    const Value* key = static_cast<const Value*>(problem_.keys) + offset;
    float scores[kHeads] = {};
    UNROLL(4)
    for (int start = 0; start < size_; start += kHeadSizeUnit) {
      const auto part = Packet<Value, kHeadSizeUnit>::at(key + start);
      for (int head = 0; head < kHeads; ++head) {
        const float* query = shared_.queries[head] + start;
        for (int i = 0; i < kHeadSizeUnit; ++i) scores[head] += query[i] * part[i];
      }
    }
    UNROLL(kMaxHeads)
    for (int head = 0; head < kHeads; ++head) {
      const float score = counts ? scores[head] : -INFINITY;
      const float largest = fmaxf(largest_[head], across_warp(score, Larger()));
      const float rescale = expf(largest_[head] - largest);
      const float weight = expf(score - largest);
      shared_.weights[thread_][head] = weight;
      largest_[head] = largest;
      totals_[head] = (totals_[head] * rescale) + weight;
      for (float& sum : sums_[head]) sum *= rescale;
    }
  }

  // Each thread sums its columns of the values over its warp's positions.
  __device__ void add_values() {
    if (column_ >= size_) return;
    const Value* values = static_cast<const Value*>(problem_.values) + column_;
    UNROLL(kValuesAtOnce)
    for (int place = 0; place < kWarp; ++place) {
      const int scorer = (warp_ * kWarp) + place;
      const auto part = Packet<Value, kColumns>::at(values + shared_.offsets[scorer]);
      for (int head = 0; head < kHeads; ++head) {
        const float weight = shared_.weights[scorer][head];
        for (int i = 0; i < kColumns; ++i) sums_[head][i] += weight * part[i];
      }
    }
  }

  __device__ void join(Value* output) {
    UNROLL(kMaxHeads)
    for (int head = 0; head < kHeads; ++head) {
      const float total = across_warp(totals_[head], Add());
      for (int i = 0; i < kColumns; ++i) shared_.sums[warp_][head][column_ + i] = sums_[head][i];
      if (column_ > 0) continue;
      shared_.largest[warp_][head] = largest_[head];
      shared_.totals[warp_][head] = total;
    }
    __syncthreads();
    for (int i = thread_; i < kHeads * size_; i += kThreads) {
      const int head = i / size_;
      float largest = -INFINITY;
      for (const auto& of_warp : shared_.largest) largest = fmaxf(largest, of_warp[head]);
      float sum = 0;
      float total = 0;
      for (int warp = 0; warp < kWarps; ++warp) {
        const float rescale = expf(shared_.largest[warp][head] - largest);
        sum += shared_.sums[warp][head][i % size_] * rescale;
        total += shared_.totals[warp][head] * rescale;
      }
      output[i] = static_cast<Value>(sum / total);
    }
  }

  const DecodeProblem& problem_;
  Shared& shared_;
  int size_ = problem_.head_dim;
  int thread_ = static_cast<int>(threadIdx.x);
  int warp_ = thread_ / kWarp;
  int column_ = (thread_ % kWarp) * kColumns;
  int first_head_ = static_cast<int>(blockIdx.y) * kHeads;
  float largest_[kHeads];
  float totals_[kHeads] = {};  // The sum of this thread's softmax weights alone.
  float sums_[kHeads][kColumns] = {};
};

template <class Value, int kHeads, int kWidth>
__global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    decode_kernel(const DecodeProblem problem) {
  __shared__ typename DecodeBlock<Value, kHeads, kWidth>::Shared shared;
  DecodeBlock<Value, kHeads, kWidth>(problem, shared).run();
}

}  // namespace sluice::gpu
// NOLINTEND(modernize-avoid-c-arrays)
