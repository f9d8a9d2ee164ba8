#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "model/ops/cpu/matmul.h"
#include "model/ops/cpu/registers.h"
#include "runtime/base/number.h"

// Packs a CPU matmul's operands into panels: narrow strips, in the order in which the matmul reads
// them. A word is 32 bits: one float, or two bfloat16 that are adjacent in depth.
namespace sluice::cpu {

// A scratch buffer of words that starts at a cache line. Keep it from call to call to avoid
// allocations.
class ScratchBuffer {
 public:
  float* fit(std::int64_t count) {
    lines_.resize(std::max<std::size_t>(lines_.size(), divide_rounding_up(count, kWidestVector)));
    return words_ = lines_.front().words.data();
  }
  [[nodiscard]] float* data() const { return words_; }
  float& operator[](std::int64_t index) const { return words_[index]; }

 private:
  struct alignas(64) Line {
    std::array<float, kWidestVector> words;
  };
  std::vector<Line> lines_;
  float* words_ = nullptr;
};

template <class Value>
std::int64_t words_in(std::int64_t depth) {
  return divide_rounding_up(depth, kPerWord<Value>);
}

// Views a matrix as words. Its rows must be contiguous and consist of whole words.
template <class Value>
Strided<float> as_words(Strided<Value> matrix) {
  return {reinterpret_cast<const float*>(matrix.values), matrix.row_stride / kPerWord<Value>};
}

inline void transpose_four(const float* from, std::int64_t from_stride, float* to,
                           std::int64_t to_stride) {
  using Four = Register<4>;
  std::array<Four, 4> halves;
#pragma GCC unroll 2
  for (int i = 0; i < 4; i += 2) {
    const auto upper = Four::at(from + (i * from_stride)).values;
    const auto lower = Four::at(from + ((i + 1) * from_stride)).values;
    halves[i / 2] = {__builtin_shufflevector(upper, lower, 0, 4, 1, 5)};
    halves[2 + (i / 2)] = {__builtin_shufflevector(upper, lower, 2, 6, 3, 7)};
  }
#pragma GCC unroll 2
  for (int i = 0; i < 4; i += 2) {
    const auto upper = halves[i].values;
    const auto lower = halves[i + 1].values;
    Four{__builtin_shufflevector(upper, lower, 0, 1, 4, 5)}.store(to + (i * to_stride));
    Four{__builtin_shufflevector(upper, lower, 2, 3, 6, 7)}.store(to + ((i + 1) * to_stride));
  }
}

// `from` is [rows, columns], and `to` [columns, rows].
inline void transpose(const float* from, std::int64_t from_stride, std::int64_t rows,
                      std::int64_t columns, float* to, std::int64_t to_stride) {
  const std::int64_t whole_rows = rows / 4 * 4;
  const std::int64_t whole_columns = columns / 4 * 4;
  for (std::int64_t row = 0; row < whole_rows; row += 4) {
    for (std::int64_t column = 0; column < whole_columns; column += 4) {
      transpose_four(from + (row * from_stride) + column, from_stride,
                     to + (column * to_stride) + row, to_stride);
    }
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      to[(column * to_stride) + row] = from[(row * from_stride) + column];
  }
}

// Packs the first `count` columns of one row of floats, or of two rows of bfloat16, into words.
// `left` is the number of rows that remain.
inline void make_words(Strided<float> from, std::int64_t /*left*/, std::int64_t count, float* to) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = from.values[i];
}
inline void make_words(Strided<c10::BFloat16> from, std::int64_t left, std::int64_t count,
                       float* to) {
  const c10::BFloat16* next = from.from(left > 1 ? 1 : 0, 0).values;
  const std::uint32_t mask = left > 1 ? ~0U : 0;
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    to[i] = std::bit_cast<float>(from.values[i].x | ((std::uint32_t{next[i].x} << 16U) & mask));
  }
}

// Copies [depth, columns] into consecutive panels of [words, kWidth]. The last panel is padded with
// zeros.
template <int kWidth, class Value>
void copy_to_panels(Strided<Value> from, std::int64_t depth, std::int64_t columns, float* to) {
  const std::int64_t words = words_in<Value>(depth);
  const std::int64_t whole = columns / kWidth * kWidth;
  if (whole < columns) std::fill_n(to + (whole * words), words * kWidth, 0);
  if (from.column_stride != 1) {
    const Strided<float> across = as_words(from.transposed());
    for (std::int64_t first = 0; first < columns; first += kWidth) {
      transpose(across.from(first, 0).values, across.row_stride,
                std::min<std::int64_t>(kWidth, columns - first), words, to + (first * words),
                kWidth);
    }
    return;
  }
  constexpr std::int64_t kAhead = 8;
  for (std::int64_t word = 0; word < words; ++word) {
    const std::int64_t k = word * kPerWord<Value>;
    for (std::int64_t row = k + kAhead; row < k + kAhead + kPerWord<Value>; ++row) {
      for (std::int64_t i = 0; i < columns; i += kWidestVector * kPerWord<Value>) {
        __builtin_prefetch(from.from(row, i).values);
      }
    }
    float* line = to + (word * kWidth);
    for (std::int64_t first = 0; first < whole; first += kWidth) {
      make_words(from.from(k, first), depth - k, kWidth, line + (first * words));
    }
    make_words(from.from(k, whole), depth - k, columns - whole, line + (whole * words));
  }
}

}  // namespace sluice::cpu
