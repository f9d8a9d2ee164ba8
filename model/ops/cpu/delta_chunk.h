#pragma once

#include <array>
#include <vector>

#include "model/ops/cpu/matmul.h"
#include "model/ops/cpu/panels.h"
#include "model/ops/cpu/vectors.h"
#include "model/spec/working_set.h"

// The delta rule for one chunk of one head, forward and backward, in float32 on one core. The
// letters are those of the formulas in model/ops/delta_rule.h. Call it inside `vectorized`.
namespace sluice::cpu {

// A small matrix whose rows are padded, so that it can be any operand of a Matmul.
class PaddedMatrix {
 public:
  // One more vector keeps the stride from being a power of 2, which would thrash the cache.
  PaddedMatrix(std::int64_t rows, std::int64_t columns)
      : columns_(columns), stride_(in_whole_vectors(columns) + kWidestVector) {
    room_.fit(rows * stride_);
  }
  PaddedMatrix(PaddedMatrix&&) = default;

  float* operator[](std::int64_t row) const { return &room_[row * stride_]; }
  [[nodiscard]] Strided<float> plain() const { return {room_.data(), stride_}; }
  [[nodiscard]] Strided<float> transposed() const { return plain().transposed(); }

  // Sets the first `rows` rows to `left` [rows, depth] times `right`, or adds that to them.
  void set_product(std::int64_t rows, std::int64_t depth, Strided<float> left,
                   const PaddedMatrix& right, bool adds = false) const {
    multiply<float>({rows, depth, in_whole_vectors(columns_), left, right[0], right.stride_,
                     room_.data(), stride_, adds});
  }
  void add_product(std::int64_t rows, std::int64_t depth, Strided<float> left,
                   const PaddedMatrix& right) const {
    set_product(rows, depth, left, right, /*adds=*/true);
  }
  // Adds `weights` [1, count] times this matrix's rows from `first` on to its row `row`.
  void add_own_rows(std::int64_t row, Strided<float> weights, std::int64_t first,
                    std::int64_t count) const {
    multiply<float>({1, count, in_whole_vectors(columns_), weights, (*this)[first], stride_,
                     (*this)[row], stride_, /*adds=*/true});
  }
  void set_transpose(const PaddedMatrix& source, std::int64_t source_rows) const {
    transpose(source[0], source.stride_, source_rows, source.columns_, room_.data(), stride_);
  }
  // Sets each value of a row to `term(column)`.
  void set_row(std::int64_t row, const auto& term) const {
    float* to = (*this)[row];
    const auto count = static_cast<int>(columns_);
#pragma omp simd
    for (int i = 0; i < count; ++i) to[i] = term(i);
  }
  void scale_row(std::int64_t row, const PaddedMatrix& source, float factor) const {
    set_row(row, [from = source[row], factor](int i) { return from[i] * factor; });
  }
  [[nodiscard]] float dot(std::int64_t row, const PaddedMatrix& other) const {
    const float* left = (*this)[row];
    const float* right = other[row];
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::int64_t i = 0; i < columns_; ++i) sum += left[i] * right[i];
    return sum;
  }

 private:
  std::int64_t columns_;
  std::int64_t stride_;
  ScratchBuffer room_;
};

class DeltaChunk {
 public:
  static constexpr std::int64_t kTokens = kDeltaChunkTokens;
  using PerToken = std::array<float, kTokens>;

  DeltaChunk(std::int64_t keys, std::int64_t values) : key_dim(keys), value_dim(values) {}

  const std::int64_t key_dim;
  const std::int64_t value_dim;

  // The caller fills in these inputs, and `output_grad` for a backward pass.
  std::int64_t tokens = 0;
  PaddedMatrix q{kTokens, key_dim}, k{kTokens, key_dim}, v{kTokens, value_dim};
  PerToken log_decay{}, beta{};
  PaddedMatrix output{kTokens, value_dim}, output_grad{kTokens, value_dim};
  PaddedMatrix q_grad{kTokens, key_dim}, k_grad{kTokens, key_dim}, v_grad{kTokens, value_dim};
  PerToken log_decay_grad{}, beta_grad{};

  // Solves for U, given the memory S before the chunk. The other methods need this first.
  void solve(const PaddedMatrix& memory) {
    weigh_decays();
    k_transposed_.set_transpose(k, tokens);
    decayed_product(k, key_scores_, /*with_diagonal=*/false);
    errors_.set_product(tokens, key_dim, k.plain(), memory);
    for (std::int64_t i = 0; i < tokens; ++i) {
      errors_.set_row(i, [value = v[i], recalled = errors_[i], kept = from_start_[i]](int j) {
        return value[j] - (kept * recalled[j]);
      });
      updates_.scale_row(i, errors_, beta[i]);
      couplings_.scale_row(i, key_scores_, -beta[i]);
      updates_.add_own_rows(i, couplings_.plain().from(i, 0), 0, i);  // Forward substitution.
    }
  }

  void compute_output(const PaddedMatrix& memory) {
    decayed_product(q, scores_, /*with_diagonal=*/true);
    output.set_product(tokens, key_dim, q.plain(), memory);
    for (std::int64_t i = 0; i < tokens; ++i) output.scale_row(i, output, from_start_[i]);
    output.add_product(tokens, tokens, scores_.plain(), updates_);
  }

  // Sets `after`, which may be `before`, to the memory after the chunk.
  void advance(const PaddedMatrix& before, const PaddedMatrix& after) const {
    for (std::int64_t i = 0; i < key_dim; ++i) after.scale_row(i, before, from_start_[tokens - 1]);
    scale_rows(k, to_end_);
    after.add_product(key_dim, tokens, scaled_.transposed(), updates_);
  }

  // Computes the gradients of the inputs, and turns `memory_grad` from the gradient of the memory
  // after the chunk into that of the memory before. If `is_end` is set, the former is zero, and
  // `memory_grad` is not read.
  void backward(const PaddedMatrix& memory, const PaddedMatrix& memory_grad, bool is_end) {
    decayed_product(q, scores_, /*with_diagonal=*/true);
    log_decay_grad.fill(0);  // Until the last step, this is the gradient of G.
    backward_through_solve(memory_grad, is_end);
    backward_through_memory(memory);
    if (!is_end) backward_through_advance(memory, memory_grad);
    backward_through_scores();

    scale_rows(q, from_start_);
    memory_grad.set_product(key_dim, tokens, scaled_.transposed(), output_grad, /*adds=*/!is_end);
    scale_rows(k, from_start_, -1);
    memory_grad.add_product(key_dim, tokens, scaled_.transposed(), v_grad);
    for (std::int64_t i = tokens - 1; i > 0; --i) log_decay_grad[i - 1] += log_decay_grad[i];
  }

 private:
  // G is summed in float64, since only its small differences matter.
  void weigh_decays() {
    std::array<double, kTokens> total{};
    for (std::int64_t i = 0; i < tokens; ++i) total[i] = log_decay[i] + (i > 0 ? total[i - 1] : 0);
    for (int i = 0; i < tokens; ++i) {
      decays_.set_row(i, [&total, i](int j) {
        const float decay = exponential(static_cast<float>(total[i] - total[j]));
        return j <= i ? decay : 0;
      });
      from_start_[i] = exponential(static_cast<float>(total[i]));
    }
    std::copy_n(decays_[tokens - 1], tokens, to_end_.begin());
  }

  // Multiplies `square` by D, and clears what is above the diagonal, or on it too.
  void decay_lower(const PaddedMatrix& square, bool with_diagonal) const {
    for (int i = 0; i < tokens; ++i) {
      square.set_row(i,
                     [row = square[i], decay = decays_[i], end = with_diagonal ? i + 1 : i](int j) {
                       const float decayed = row[j] * decay[j];
                       return j < end ? decayed : 0;
                     });
    }
  }
  void decayed_product(const PaddedMatrix& left, const PaddedMatrix& result,
                       bool with_diagonal) const {
    result.set_product(tokens, key_dim, left.plain(), k_transposed_);
    decay_lower(result, with_diagonal);
  }
  void scale_rows(const PaddedMatrix& source, const PerToken& factors, float sign = 1) const {
    for (std::int64_t i = 0; i < tokens; ++i) scaled_.scale_row(i, source, sign * factors[i]);
  }

  // Leaves the gradient of the system's right-hand side in `solved_grad_`.
  void backward_through_solve(const PaddedMatrix& memory_grad, bool is_end) {
    solved_grad_.set_product(tokens, tokens, scores_.transposed(), output_grad);
    if (!is_end) {
      scale_rows(k, to_end_);
      solved_grad_.add_product(tokens, key_dim, scaled_.plain(), memory_grad);
    }
    for (std::int64_t i = tokens - 1; i >= 0; --i) {  // Backward substitution.
      if (i + 1 < tokens)
        solved_grad_.add_own_rows(i, couplings_.transposed().from(i, i + 1), i + 1, tokens - i - 1);
      v_grad.scale_row(i, solved_grad_, beta[i]);
      beta_grad[i] = solved_grad_.dot(i, errors_);
    }
  }

  // Starts the gradients of Q and K with what they get from reading the memory.
  void backward_through_memory(const PaddedMatrix& memory) {
    memory_transposed_.set_transpose(memory, key_dim);
    q_grad.set_product(tokens, value_dim, output_grad.plain(), memory_transposed_);
    k_grad.set_product(tokens, value_dim, v_grad.plain(), memory_transposed_);
    for (std::int64_t i = 0; i < tokens; ++i) {
      q_grad.scale_row(i, q_grad, from_start_[i]);
      k_grad.scale_row(i, k_grad, -from_start_[i]);
      log_decay_grad[i] += q_grad.dot(i, q) + k_grad.dot(i, k);
    }
  }

  // Adds what K and G get from writing the memory, and decays `memory_grad` over the chunk.
  void backward_through_advance(const PaddedMatrix& memory, const PaddedMatrix& memory_grad) {
    memory_transposed_.set_transpose(memory_grad, key_dim);
    scaled_.set_product(tokens, value_dim, updates_.plain(), memory_transposed_);
    float of_last = 0;
    for (std::int64_t i = 0; i < tokens; ++i) {
      k_grad.set_row(i, [sum = k_grad[i], part = scaled_[i], kept = to_end_[i]](int j) {
        return sum[j] + (kept * part[j]);
      });
      const float of_decay = to_end_[i] * scaled_.dot(i, k);
      log_decay_grad[i] -= of_decay;
      of_last += of_decay;
    }
    for (std::int64_t i = 0; i < key_dim; ++i) {
      memory_grad.scale_row(i, memory_grad, from_start_[tokens - 1]);
      of_last += memory_grad.dot(i, memory);
    }
    log_decay_grad[tokens - 1] += of_last;
  }

  // Adds what Q, K, beta and G get through the two square matrices, Q K' * D and K K' * D.
  void backward_through_scores() {
    updates_transposed_.set_transpose(updates_, tokens);
    scores_grad_.set_product(tokens, value_dim, output_grad.plain(), updates_transposed_);
    key_scores_grad_.set_product(tokens, value_dim, solved_grad_.plain(), updates_transposed_);
    for (std::int64_t i = 0; i < tokens; ++i) {
      float of_beta = 0;
      float of_decay = 0;
      const float rate = beta[i];
#pragma omp simd reduction(+ : of_beta, of_decay)
      for (std::int64_t j = 0; j < i; ++j) {
        const float coupled = -key_scores_grad_[i][j] * key_scores_[i][j];
        const float of_gap = (rate * coupled) + (scores_grad_[i][j] * scores_[i][j]);
        of_beta += coupled;
        of_decay += of_gap;
        log_decay_grad[j] -= of_gap;
      }
      beta_grad[i] += of_beta;
      log_decay_grad[i] += of_decay;
      key_scores_grad_.scale_row(i, key_scores_grad_, -rate);
    }
    decay_lower(scores_grad_, /*with_diagonal=*/true);
    decay_lower(key_scores_grad_, /*with_diagonal=*/false);
    q_grad.add_product(tokens, tokens, scores_grad_.plain(), k);
    k_grad.add_product(tokens, tokens, scores_grad_.transposed(), q);
    // K is both factors of K K', so it gets the gradient and its transpose.
    for (std::int64_t i = 0; i < tokens; ++i) {
      for (std::int64_t j = 0; j < i; ++j) key_scores_grad_[j][i] = key_scores_grad_[i][j];
    }
    k_grad.add_product(tokens, tokens, key_scores_grad_.plain(), k);
  }

  PerToken from_start_{};                                                  // exp(G)
  PerToken to_end_{};                                                      // exp(G[last] - G)
  PaddedMatrix decays_{kTokens, kTokens};                                  // D
  PaddedMatrix scores_{kTokens, kTokens}, scores_grad_{kTokens, kTokens};  // Q K' * D
  // K K' * D, below the diagonal.
  PaddedMatrix key_scores_{kTokens, kTokens}, key_scores_grad_{kTokens, kTokens};
  PaddedMatrix couplings_{kTokens, kTokens};  // -beta * K K' * D, below the diagonal.
  PaddedMatrix errors_{kTokens, value_dim};   // V - exp(G) * K S
  PaddedMatrix updates_{kTokens, value_dim};  // U
  PaddedMatrix solved_grad_{kTokens, value_dim};
  // The remaining matrices are scratch space.
  PaddedMatrix scaled_{kTokens, key_dim};
  PaddedMatrix k_transposed_{key_dim, kTokens};
  PaddedMatrix updates_transposed_{value_dim, kTokens};
  PaddedMatrix memory_transposed_{value_dim, key_dim};
};

}  // namespace sluice::cpu
