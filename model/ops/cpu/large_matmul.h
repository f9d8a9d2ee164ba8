#pragma once

#include <cstdint>

#include "model/ops/cpu/matmul.h"

namespace sluice::cpu {

// left [rows, depth] times right [depth, columns], of any size, summed in float32. Either may be
// transposed: one of its two strides is 1. One that is contiguous in depth has whole words there
// (see registers.h).
template <class Value, class Result>
struct LargeMatmul {
  std::int64_t rows;
  std::int64_t depth;  // At least 1.
  std::int64_t columns;
  Strided<Value> left;
  Strided<Value> right;
  Result* result;
  std::int64_t result_stride;
  bool adds = false;  // To what `result` holds.
};

// A deeper product is summed in parts, so its result must be float32.
inline constexpr std::int64_t kDeepestInOneGo = 3072;

// On all cores.
template <class Value, class Result>
void multiply(const LargeMatmul<Value, Result>& matmul);

}  // namespace sluice::cpu
