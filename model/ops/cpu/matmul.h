#pragma once

#include <cstdint>

// A small single-threaded CPU matmul, and the strided matrix view that all CPU matmuls use. A word
// is 32 bits: one float, or two bfloat16 that are adjacent in depth.
namespace sluice::cpu {

inline constexpr std::int64_t kWidestVector = 16;

inline std::int64_t in_whole_vectors(std::int64_t count) {
  return (count + kWidestVector - 1) / kWidestVector * kWidestVector;
}

template <class Value>
struct Strided {
  const Value* values;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;

  [[nodiscard]] Strided transposed() const { return {values, column_stride, row_stride}; }
  [[nodiscard]] Strided from(std::int64_t row, std::int64_t column) const {
    return {values + (row * row_stride) + (column * column_stride), row_stride, column_stride};
  }
};

// Describes left [rows, depth] times right [depth, columns], for a right operand that fits in the
// cache. `left` is read one word at a time, so it may be transposed and needs no packing.
struct Matmul {
  std::int64_t rows;
  std::int64_t depth;    // The depth is counted in words.
  std::int64_t columns;  // This must be a whole number of vectors.
  Strided<float> left;
  const float* right;
  std::int64_t right_stride;
  float* result;
  std::int64_t result_stride;
  bool adds = false;  // Whether to add to `result` rather than overwrite it.
};

// Runs the matmul on operands whose words hold Value (see registers.h).
template <class Value>
void multiply(const Matmul& matmul);

}  // namespace sluice::cpu
