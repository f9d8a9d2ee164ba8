#pragma once

#include <cstdint>
#include <span>

#include "model/ops/cpu/matmul.h"

namespace sluice::cpu {

// Describes a CPU matmul of any size, left [rows, depth] times right [depth, columns], accumulated
// in float32. Either operand may be transposed, but one of its two strides must be 1. An operand
// that is contiguous in depth must have whole 32-bit words there (see registers.h).
template <class Value, class Result>
struct LargeMatmul {
  std::int64_t rows;
  std::int64_t depth;  // The depth must be at least 1.
  std::int64_t columns;
  Strided<Value> left;
  Strided<Value> right;
  Result* result;
  std::int64_t result_stride;
  bool adds = false;  // Whether to add to `result` rather than overwrite it.
};

// A deeper matmul is summed in parts, so its result must be float32.
inline constexpr std::int64_t kDeepestInOneGo = 3072;

// Runs the matmul on all cores.
template <class Value, class Result>
void multiply(const LargeMatmul<Value, Result>& matmul);

// Runs many small matmuls, such as one for each expert of a mixture, each on a single core.
template <class Value, class Result>
void multiply_each(std::span<const LargeMatmul<Value, Result>> matmuls);

}  // namespace sluice::cpu
