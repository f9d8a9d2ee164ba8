#pragma once

#include <cstdint>

// A row kernel computes each row of its output independently. It is written once, in C++17, for
// both a CPU and a GPU, as a struct of pointers with the method
//
//   template <class Value, class Threads> void run(std::int64_t row, const Threads& threads) const;
//
// Value is float or a bfloat16. `threads` stands for the threads that share the row: one CPU core
// with its SIMD lanes (model/ops/cpu/rows.cpp) or a CUDA thread block (gpu/block_threads.h).
//
//   threads.sum(n, f)         returns the sum of f(0) ... f(n - 1).
//   threads.largest(n, f)     returns the largest of f(0) ... f(n - 1).
//   threads.fill(to, n, f)    sets to[i] = f(i), where f may read to[i] but no other element of to.
//   threads.store(to, value)  writes one value.
//   threads.sync()            lets later calls read any element that earlier calls wrote.
//   Threads::exp(x)           returns e to the power x.
//
// All arithmetic is in float32.

#ifdef __CUDACC__
#define KERNEL_CODE __device__
#else
#define KERNEL_CODE
#endif

namespace sluice::kernels {

// A view of a matrix whose rows are each contiguous, and `stride` elements apart.
struct Matrix {
  void* start;
  std::int64_t stride;

  template <class Value>
  [[nodiscard]] KERNEL_CODE Value* row(std::int64_t index) const {
    return static_cast<Value*>(start) + (index * stride);
  }
};

// A kernel's number of rows, the approximate number of values in a row, and whether its Value type
// is bfloat16.
struct Extent {
  std::int64_t rows;
  std::int64_t width;
  bool bfloat16;
};

}  // namespace sluice::kernels
