#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>

#include "model/ops/cpu/matmul.h"
#include "runtime/base/errors.h"
#include "runtime/base/number.h"

namespace sluice::cpu {

// A deeper matmul is summed in parts, so its result must be float32.
inline constexpr std::int64_t kDeepestInOneGo = 3072;

// Returns a size that splits `total` into equal parts, is a multiple of `unit`, and is at most
// about `most`.
inline std::int64_t even_part(std::int64_t total, std::int64_t most, std::int64_t unit) {
  const std::int64_t parts = divide_rounding_up(total, std::max(most / unit, 1L) * unit);
  return divide_rounding_up(total, parts * unit) * unit;
}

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

  // Returns how many terms are summed in registers before their sum is added to the result. It does
  // not depend on `rows`, so neither does any row's result.
  [[nodiscard]] std::int64_t depth_at_once() const {
    constexpr std::int64_t kBytes = 1536;
    if constexpr (std::is_same_v<Result, float>)
      return even_part(depth, kBytes / sizeof(Value), 32);
    INVARIANT(depth <= kDeepestInOneGo);
    return depth;
  }
};

// Runs the matmul on all cores.
template <class Value, class Result>
void multiply(const LargeMatmul<Value, Result>& matmul);

// Runs many small matmuls, such as one for each expert of a mixture, each on a single core.
template <class Value, class Result>
void multiply_each(std::span<const LargeMatmul<Value, Result>> matmuls);

}  // namespace sluice::cpu
