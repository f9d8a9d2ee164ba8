#pragma once

#include <cmath>

#include "kernels/rows.h"

// The threads that share one row of a row kernel (see kernels/rows.h) on a GPU: one CUDA thread
// block, or one warp if the row is narrow. A test also runs this same source on CPU threads.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's members are not device functions.
namespace sluice::gpu {

inline constexpr int kWarp = 32;

// Reduces `value` across the warp. Every thread of the warp gets the result.
template <class Combine>
__device__ float across_warp(float value, Combine combine) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

struct Add {
  __device__ float operator()(float left, float right) const { return left + right; }
};
struct Larger {
  __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

// A thread always handles the same columns of a row, so it reads back only values that it wrote.
class BlockThreads {
 public:
  static constexpr int kMaxThreads = 512;
  static constexpr int kAtOnce = 8;  // A thread starts this many loads before it needs the first.

  static unsigned threads_for(std::int64_t width) {
    const std::int64_t warps = (width + (kWarp * kAtOnce) - 1) / (kWarp * kAtOnce);
    return warps * kWarp < kMaxThreads ? warps * kWarp : kMaxThreads;
  }

  // `count` is that of a whole block, or of one warp.
  __device__ BlockThreads(int index, int count) : index_(index), count_(count) {}

  template <class Term>
  [[nodiscard]] __device__ float sum(int count, Term term) const {
    return reduce(count, term, 0, Add());
  }
  template <class Term>
  [[nodiscard]] __device__ float largest(int count, Term term) const {
    return reduce(count, term, -INFINITY, Larger());
  }
  template <class Value, class Term>
  __device__ void fill(Value* to, int count, Term term) const {
    for_each(count, term, [=](int i, float value) { to[i] = static_cast<Value>(value); });
  }
  __device__ void store(float* to, float value) const {
    if (index_ == 0) *to = value;
  }
  __device__ void sync() const { count_ == kWarp ? __syncwarp() : __syncthreads(); }
  __device__ static float exp(float x) { return expf(x); }

 private:
  template <class Term, class Use>
  __device__ void for_each(int count, Term term, Use use) const {
    const int step = count_;
    int first = index_;
    for (; first + ((kAtOnce - 1) * step) < count; first += kAtOnce * step) {
      float values[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) values[i] = term(first + (i * step));
      for (int i = 0; i < kAtOnce; ++i) use(first + (i * step), values[i]);
    }
    for (; first < count; first += step) use(first, term(first));
  }

  template <class Term, class Combine>
  [[nodiscard]] __device__ float reduce(int count, Term term, float nothing,
                                        Combine combine) const {
    __shared__ float of_warps[kMaxThreads / kWarp];
    float own = nothing;
    for_each(count, term, [&](int /*i*/, float value) { own = combine(own, value); });
    own = across_warp(own, combine);
    if (count_ == kWarp) return own;
    __syncthreads();  // Wait until every thread has read the previous reduction.
    if (index_ % kWarp == 0) of_warps[index_ / kWarp] = own;
    __syncthreads();
    float all = nothing;
    for (int warp = 0; warp < count_ / kWarp; ++warp) all = combine(all, of_warps[warp]);
    return all;
  }

  int index_;
  int count_;
};

}  // namespace sluice::gpu
// NOLINTEND(modernize-avoid-c-arrays)
