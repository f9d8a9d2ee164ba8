#pragma once

#include <cstdint>

// A row kernel is written once, in C++17, for a CPU and a GPU. It is a struct of pointers with
//
//   template <class Value, class Threads> void run(std::int64_t row, const Threads& team) const;
//
// where Value is float or a bfloat16, and the team that works on the row is one core with its
// vectors (model/ops/cpu/rows.cpp) or a block of threads (gpu/block_threads.h). A team has:
//
//   team.sum(n, f), team.largest(n, f)   over f(0) ... f(n - 1)
//   team.fill(to, n, f)                  to[i] = f(i), where f may read to[i] and no other of them
//   team.store(to, value)                one value
//   team.exp(x)
//
// All arithmetic is in float32.

#ifdef __CUDACC__
#define KERNEL_CODE __device__
#else
#define KERNEL_CODE
#endif

namespace sluice::kernels {

// Rows that are each contiguous, though they may lie apart.
struct Matrix {
  void* start;
  std::int64_t stride;

  template <class Value>
  [[nodiscard]] KERNEL_CODE Value* row(std::int64_t index) const {
    return static_cast<Value*>(start) + (index * stride);
  }
};

// How many rows a kernel has, about how many values in each, and its Value.
struct Extent {
  std::int64_t rows;
  std::int64_t width;
  bool bfloat16;
};

}  // namespace sluice::kernels
