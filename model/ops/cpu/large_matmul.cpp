// Implements a cache-blocked, multithreaded CPU matmul. A word is 32 bits (one float or two
// bfloat16), and a panel is a packed copy of a narrow strip of an operand.

#include "model/ops/cpu/large_matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/ops/cpu/matmul_block.h"
#include "model/ops/cpu/panels.h"
#include "model/ops/cpu/skinny_matmul.h"
#include "runtime/base/errors.h"

namespace sluice::cpu {
namespace {

// A copy of part of the right operand stays in the L2 cache, while the left operand streams past a
// few rows at a time. A transposed left operand is copied too, in panels of kLeftWidth rows.
constexpr std::int64_t kRightWords = 1 << 16;
constexpr std::int64_t kLeftWords = 1 << 19;
constexpr int kLeftWidth = 8 * kBlockRows;

template <class Whole>
Whole part_of(Whole whole, std::int64_t row, std::int64_t rows, std::int64_t column,
              std::int64_t columns) {
  whole.rows = std::min(rows, whole.rows - row);
  whole.columns = std::min(columns, whole.columns - column);
  whole.left = whole.left.from(row, 0);
  whole.right = whole.right.from(0, column);
  whole.result += (row * whole.result_stride) + column;
  return whole;
}

// Computes one block of the result, which at an edge may have fewer rows or columns.
template <class Arithmetic, class Value, class Result>
void multiply_panel(const LargeMatmul<Value, Result>& p, Strided<float> left, const float* right) {
  constexpr int kWidth = kPanelWidth<Arithmetic::kLanes>;
  for (std::int64_t row = 0; row < p.rows; ++row) {
    for (std::size_t i = 0; i < kWidth; i += 64 / sizeof(Result)) {
      __builtin_prefetch(p.result + (row * p.result_stride) + i, 1, 2);
    }
  }
  const auto multiply_into = [&](float* to, std::int64_t stride, bool adds) {
    multiply_columns<Arithmetic, kWidth / Arithmetic::kLanes>(
        {p.rows, words_in<Value>(p.depth), kWidth, left, right, kWidth, to, stride, adds}, 0);
  };
  if constexpr (std::is_same_v<Result, float>) {
    if (p.columns == kWidth) return multiply_into(p.result, p.result_stride, p.adds);
  }
  alignas(64) std::array<float, kBlockRows * kWidth> sums;
  multiply_into(sums.data(), kWidth, false);
  const auto store = [&](std::int64_t columns) {
    for (std::int64_t row = 0; row < p.rows; ++row) {
      const float* from = &sums[row * kWidth];
      Result* to = p.result + (row * p.result_stride);
      if (!p.adds) {
        convert(from, columns, to);
        continue;
      }
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) assign(to[i], float{to[i]} + from[i]);
    }
  };
  p.columns == kWidth ? store(kWidth) : store(p.columns);
}

// Computes some rows of the result from the packed copies. `left_copy` is null if the left operand
// is read in place.
template <class Arithmetic, class Value, class Result>
void multiply_rows(const LargeMatmul<Value, Result>& p, const float* left_copy,
                   const float* right) {
  constexpr int kWidth = kPanelWidth<Arithmetic::kLanes>;
  const std::int64_t words = words_in<Value>(p.depth);
  for (std::int64_t row = 0; row < p.rows; row += kBlockRows) {
    const std::int64_t within = row % kLeftWidth;
    const Strided<float> left =
        left_copy == nullptr
            ? as_words(p.left.from(row, 0))
            : Strided<float>{left_copy + ((row - within) * words) + within, 1, kLeftWidth};
    for (std::int64_t column = 0; column < p.columns; column += kWidth) {
      multiply_panel<Arithmetic>(part_of(p, row, kBlockRows, column, kWidth), left,
                                 right + (column * words));
    }
  }
}

// Cores are seldom equally fast, so a core that has finished its own part steals rows from the
// others.
template <class Value, class Result>
void share_rows(const LargeMatmul<Value, Result>& p, const float* left_copy, const float* right) {
  constexpr std::int64_t kTasks = 8;
  const std::int64_t rows = divide_rounding_up(p.rows, kTasks * kLeftWidth) * kLeftWidth;
#pragma omp taskloop grainsize(1) shared(p)
  for (std::int64_t row = 0; row < p.rows; row += rows) {
    const float* left = left_copy ? left_copy + (row * words_in<Value>(p.depth)) : nullptr;
    with_arithmetic_for<Value>([&]<class Arithmetic>(Arithmetic) {
      multiply_rows<Arithmetic>(part_of(p, row, rows, 0, p.columns), left, right);
    });
  }
}

template <class Value, class Result>
void multiply_slab(const LargeMatmul<Value, Result>& p) {
  thread_local ScratchBuffer left_room;
  thread_local ScratchBuffer right_room;
  const std::int64_t words = words_in<Value>(p.depth);
  float* left_copy = nullptr;
  if (p.left.column_stride != 1) {
    left_copy = left_room.fit((p.rows + kLeftWidth) * words);
    vectorized([&](auto /*lanes*/) {
      copy_to_panels<kLeftWidth>(p.left.transposed(), p.depth, p.rows, left_copy);
    });
  }
  const std::int64_t at_once = even_part(p.columns, kRightWords / words, kPanelWidth<16>);
  float* right = right_room.fit(at_once * words);
  for (std::int64_t first = 0; first < p.columns; first += at_once) {
    const auto part = part_of(p, 0, p.rows, first, at_once);
    vectorized([&]<int kLanes>(Lanes<kLanes>) {
      copy_to_panels<kPanelWidth<kLanes>>(part.right, part.depth, part.columns, right);
    });
    share_rows(part, left_copy, right);
  }
}

template <class Value, class Result>
void multiply_part(const LargeMatmul<Value, Result>& whole) {
  const std::int64_t depth = whole.depth_at_once();
  const std::int64_t rows = even_part(whole.rows, kLeftWords / words_in<Value>(depth), kLeftWidth);
  for (std::int64_t row = 0; row < whole.rows; row += rows) {
    for (std::int64_t k = 0; k < whole.depth; k += depth) {
      auto slab = part_of(whole, row, rows, 0, whole.columns);
      slab.depth = std::min(depth, whole.depth - k);
      slab.left = slab.left.from(0, k);
      slab.right = slab.right.from(k, 0);
      slab.adds |= k > 0;
      multiply_slab(slab);
    }
  }
}

// Returns the numbers of parts into which to cut the rows and the columns. Parts are whole panels,
// so columns are cut only where that leaves the cores about evenly loaded.
std::pair<std::int64_t, std::int64_t> grid_for(std::int64_t rows, std::int64_t depth,
                                               std::int64_t columns) {
  constexpr std::int64_t kWorthAThread = 1 << 19;
  std::int64_t left =
      std::clamp<std::int64_t>(rows * depth * columns / kWorthAThread, 1, thread_count());
  std::pair<std::int64_t, std::int64_t> grid{1, 1};
  for (std::int64_t factor = 2; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor) {
      const std::int64_t panels = divide_rounding_up(columns, kPanelWidth<16> * grid.second);
      const bool even = panels % factor == 0 || panels > 16 * factor;
      const std::int64_t height = rows / grid.first;
      const bool across = height < (even ? 2 * columns : columns / 4) / grid.second;
      (across ? grid.second : grid.first) *= factor;
    }
  }
  return grid;
}

}  // namespace

template <class Value, class Result>
void multiply(const LargeMatmul<Value, Result>& matmul) {
  constexpr std::int64_t kUnit = kPanelWidth<16>;
  const auto grid = grid_for(matmul.rows, matmul.depth, matmul.columns);
  const std::int64_t rows = divide_rounding_up(matmul.rows, grid.first * kBlockRows) * kBlockRows;
  const std::int64_t columns = divide_rounding_up(matmul.columns, grid.second * kUnit) * kUnit;
  const std::int64_t parts = grid.first * grid.second;
#pragma omp parallel for num_threads(thread_count()) schedule(dynamic) if (parts > 1)
  for (std::int64_t index = 0; index < parts; ++index) {
    const auto part =
        part_of(matmul, index % grid.first * rows, rows, index / grid.first * columns, columns);
    if (part.rows > 0 && part.columns > 0) multiply_part(part);
  }
}

template <class Value, class Result>
void multiply_each(std::span<const LargeMatmul<Value, Result>> matmuls) {
#pragma omp parallel for num_threads(thread_count()) schedule(dynamic) if (matmuls.size() > 1)
  for (std::size_t index = 0; index < matmuls.size(); ++index) {
    const LargeMatmul<Value, Result>& p = matmuls[index];
    const bool is_skinny =
        p.rows <= kMaxSkinnyRows && p.left.column_stride == 1 && p.right.row_stride == 1 && !p.adds;
    // A parallel region inside this loop has only the calling thread.
    is_skinny ? skinny_matmul(p) : multiply_part(p);
  }
}

template void multiply_each(std::span<const LargeMatmul<float, float>>);
template void multiply_each(std::span<const LargeMatmul<c10::BFloat16, float>>);
template void multiply_each(std::span<const LargeMatmul<c10::BFloat16, c10::BFloat16>>);
template void multiply(const LargeMatmul<float, float>&);
template void multiply(const LargeMatmul<c10::BFloat16, float>&);
template void multiply(const LargeMatmul<c10::BFloat16, c10::BFloat16>&);

}  // namespace sluice::cpu
