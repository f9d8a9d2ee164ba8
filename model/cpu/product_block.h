#pragma once

#include <array>

#include "model/cpu/product.h"
#include "model/cpu/registers.h"

// The innermost loops of every matrix product, whose depth counts words. Call them within
// `vectorized`.
namespace sluice::cpu {

// A block of the result fills the registers, of which AVX-512 has twice as many.
inline constexpr int kBlockRows = 6;
template <int kLanes>
inline constexpr int kPanelWidth = kLanes == 16 ? 64 : 2 * kLanes;

// One block of the result, which stays in registers from its first term to its last. Meanwhile it
// asks for the next rows of `left`, which may come straight from memory.
template <class Arithmetic, int kRows, int kVectors>
void multiply_block(const Product& p, std::int64_t row, std::int64_t column) {
  constexpr int kLanes = Arithmetic::kLanes;
  using Vector = Register<kLanes>;
  std::array<std::array<Vector, kVectors>, kRows> sums{};
  const float* left = p.left.values + (row * p.left.row_stride);
  const float* right = p.right + column;
  float* result = p.result + (row * p.result_stride) + column;
  const float* next_rows = left + (kRows * p.left.row_stride);
#pragma GCC unroll 2
  for (std::int64_t k = 0; k < p.depth;
       ++k, left += p.left.column_stride, right += p.right_stride) {
    __builtin_prefetch(next_rows + (k * kRows), 0, 2);
    std::array<Vector, kVectors> terms;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) terms[v] = Vector::at(right + (v * kLanes));
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        Arithmetic::add(sums[r][v], left[r * p.left.row_stride], terms[v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* to = result + (r * p.result_stride) + (v * kLanes);
      if (p.adds) sums[r][v].values += Vector::at(to).values;
      sums[r][v].store(to);
    }
  }
}

template <class Arithmetic, int kVectors>
void multiply_columns(const Product& p, std::int64_t column) {
  std::int64_t row = 0;
  for (; row + kBlockRows <= p.rows; row += kBlockRows)
    multiply_block<Arithmetic, kBlockRows, kVectors>(p, row, column);
  for (; row + 3 <= p.rows; row += 3) multiply_block<Arithmetic, 3, kVectors>(p, row, column);
  for (; row < p.rows; ++row) multiply_block<Arithmetic, 1, kVectors>(p, row, column);
}

}  // namespace sluice::cpu
