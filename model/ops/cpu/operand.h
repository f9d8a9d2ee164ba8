#pragma once

#include <algorithm>

#include "model/ops/cpu/panels.h"

namespace sluice::cpu {

// A thread's own copy of a small matrix, which it can provide in each layout that a Matmul takes. A
// `kept` argument says how many leading rows are unchanged since that method's last call.
template <class Value>
class Operand {
 public:
  // Both sizes must be whole numbers of vectors.
  void fit(std::int64_t rows, std::int64_t columns) {
    height_ = rows;
    stride_ = columns;
    values_ = reinterpret_cast<Value*>(along_.fit(size()));
  }
  Value* operator[](std::int64_t row) const { return values_ + (row * stride_); }

  // Returns the matrix with the matmul's depth along each row, for use as a left operand.
  [[nodiscard]] Strided<float> along() const { return as_words(from(0)); }

  // Returns the matrix with the matmul's depth down each column, for use as a right operand or,
  // transposed, as a left operand.
  Strided<float> down(std::int64_t rows, std::int64_t columns, std::int64_t kept = 0) {
    if constexpr (kPerWord<Value> == 1) return along();
    float* words = down_.fit(size());
    for (std::int64_t word = kept / 2; 2 * word < rows; ++word) {
      make_words(from(2 * word), rows - (2 * word), columns, words + (word * stride_));
    }
    return {words, stride_};
  }

  // Returns the transpose, for use as a right operand. The padding is zeroed although its results
  // are unused, because stale values there may be denormal and therefore slow.
  Strided<float> across(std::int64_t rows, std::int64_t kept) {
    const std::int64_t start = kept / 4 * 4;
    const std::int64_t end = in_whole_vectors(rows);
    std::fill((*this)[rows], (*this)[end], Value(0));
    const Strided<float> words = along().from(start, 0);
    transpose(words.values, words.row_stride, end - start, words.row_stride,
              across_.fit(size()) + start, height_);
    return {across_.data(), height_};
  }

 private:
  [[nodiscard]] std::int64_t size() const { return words_in<Value>(height_) * stride_; }
  [[nodiscard]] Strided<Value> from(std::int64_t row) const { return {(*this)[row], stride_}; }

  ScratchBuffer along_, down_, across_;
  Value* values_ = nullptr;
  std::int64_t height_ = 0;
  std::int64_t stride_ = 0;
};

}  // namespace sluice::cpu
