#pragma once

#include <array>
#include <utility>

#include "model/ops/cpu/matmul.h"
#include "model/ops/cpu/registers.h"

// The innermost loops of every CPU matmul. Depth is counted in 32-bit words (see registers.h). Call
// these functions inside `vectorized`.
namespace sluice::cpu {

// A block of the result fills the vector registers. AVX-512 has twice as many registers as AVX2.
inline constexpr int kBlockRows = 6;
template <int kLanes>
inline constexpr int kPanelWidth = kLanes == 16 ? 64 : 2 * kLanes;

// Calls `work` with each index as a compile-time constant. An array that is indexed only in this
// way can live in registers. With a loop, even an unrolled one, the compiler clears and reads the
// array in memory.
template <int kCount>
void unrolled(const auto& work) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (work(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// Computes one block of the result, which stays in registers from its first term to its last.
// Meanwhile the loop prefetches the next rows of `left`, which may come straight from memory.
template <class Arithmetic, int kRows, int kVectors>
void multiply_block(const Matmul p, std::int64_t row, std::int64_t column) {
  constexpr int kLanes = Arithmetic::kLanes;
  using Vector = Register<kLanes>;
  std::array<Vector, kRows * kVectors> sums;
  unrolled<kRows * kVectors>([&](auto i) { sums[i] = Vector(); });
  const float* left = p.left.values + (row * p.left.row_stride);
  const float* right = p.right + column;
  const auto add_terms = [&](auto...) {
    unrolled<kRows * kVectors>([&](auto i) {
      Arithmetic::add(sums[i], left[i / kVectors * p.left.row_stride],
                      Vector::at(right + (i % kVectors * kLanes)));
    });
    left += p.left.column_stride;
    right += p.right_stride;
  };
  const float* next_rows = left + (kRows * p.left.row_stride);
  for (std::int64_t k = 0; k < p.depth / 2; ++k) {
    __builtin_prefetch(next_rows + (2 * k * kRows), 0, 2);
    unrolled<2>(add_terms);
  }
  if (p.depth % 2 != 0) add_terms();
  float* result = p.result + (row * p.result_stride) + column;
  unrolled<kRows * kVectors>([&](auto i) {
    float* to = result + (i / kVectors * p.result_stride) + (i % kVectors * kLanes);
    if (p.adds) sums[i].values += Vector::at(to).values;
    sums[i].store(to);
  });
}

template <class Arithmetic, int kVectors>
void multiply_columns(const Matmul& p, std::int64_t column) {
  std::int64_t row = 0;
  for (; row + kBlockRows <= p.rows; row += kBlockRows)
    multiply_block<Arithmetic, kBlockRows, kVectors>(p, row, column);
  for (; row + 3 <= p.rows; row += 3) multiply_block<Arithmetic, 3, kVectors>(p, row, column);
  for (; row < p.rows; ++row) multiply_block<Arithmetic, 1, kVectors>(p, row, column);
}

}  // namespace sluice::cpu
