#pragma once

#include <cstdint>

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

// left [rows, depth] times right [depth, columns], on one thread, for matrices whose right side
// fits the cache. `left` is read one value at a time, so it may be transposed and needs no packing.
struct Matmul {
  std::int64_t rows;
  std::int64_t depth;    // In words.
  std::int64_t columns;  // In whole vectors.
  Strided<float> left;
  const float* right;
  std::int64_t right_stride;
  float* result;
  std::int64_t result_stride;
  bool adds = false;  // To what `result` holds.
};

// Of operands that are words of Value (see registers.h).
template <class Value>
void multiply(const Matmul& matmul);

}  // namespace sluice::cpu
