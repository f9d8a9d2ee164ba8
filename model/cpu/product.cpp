#include "model/cpu/product.h"

#include <array>
#include <cstring>

#include "model/cpu/vectors.h"

namespace sluice::cpu {
namespace {

template <int kLanes>
struct Register {
  typedef float Type __attribute__((vector_size(4 * kLanes)));  // NOLINT(modernize-use-using)
  Type values;
};

// One block of the result, which stays in registers from its first term to its last. Meanwhile it
// asks for the next rows of `left`, which may be weights that come straight from memory.
template <int kLanes, int kRows, int kVectors>
void multiply_block(const Product& p, std::int64_t row, std::int64_t column) {
  using Vector = typename Register<kLanes>::Type;
  std::array<std::array<Register<kLanes>, kVectors>, kRows> sums{};
  const float* left = p.left.values + (row * p.left.row_stride);
  const float* right = p.right + column;
  const float* next_rows = left + (kRows * p.left.row_stride);
  for (std::int64_t k = 0; k < p.depth;
       ++k, left += p.left.column_stride, right += p.right_stride) {
    __builtin_prefetch(next_rows + (k * kRows), 0, 2);
    std::array<Register<kLanes>, kVectors> terms;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      std::memcpy(&terms[v].values, right + (v * kLanes), sizeof(Vector));
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[r][v].values += left[r * p.left.row_stride] * terms[v].values;
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* result = p.result + ((row + r) * p.result_stride) + column + (v * kLanes);
      Vector total{};
      if (p.adds) std::memcpy(&total, result, sizeof total);
      total += sums[r][v].values;
      std::memcpy(result, &total, sizeof total);
    }
  }
}

template <int kLanes, int kVectors>
void multiply_columns(const Product& p, std::int64_t column) {
  std::int64_t row = 0;
  for (; row + 6 <= p.rows; row += 6) multiply_block<kLanes, 6, kVectors>(p, row, column);
  for (; row + 3 <= p.rows; row += 3) multiply_block<kLanes, 3, kVectors>(p, row, column);
  for (; row < p.rows; ++row) multiply_block<kLanes, 1, kVectors>(p, row, column);
}

}  // namespace

void multiply(const Product& product) {
  vectorized([p = product]<int kLanes>(Lanes<kLanes>) {
    std::int64_t column = 0;
    if constexpr (kLanes == 16) {  // It has twice the registers, too.
      for (; column + 64 <= p.columns; column += 64) multiply_columns<16, 4>(p, column);
    }
    for (; column + (2 * kLanes) <= p.columns; column += 2 * kLanes)
      multiply_columns<kLanes, 2>(p, column);
    if (column < p.columns) multiply_columns<kLanes, 1>(p, column);
  });
}

}  // namespace sluice::cpu
