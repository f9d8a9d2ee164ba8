#pragma once

#include <cmath>

#include "kernels/choice.h"
#include "kernels/rows.h"

// The row kernels (see rows.h) with which a Gated DeltaNet layer decodes: they advance each
// sequence's recurrent state by one token, in place in the cache. model/ops/delta_rule.h has the
// mathematics, and its chunked form is their plain twin.
namespace sluice::kernels {

inline constexpr float kDeltaNormEpsilon = 1e-6F;

struct DecodedState {
  std::int32_t row;   // The batch row of the sequence's new token.
  std::int32_t from;  // The cache slots of the state before and after the token. They may be equal.
  std::int32_t to;
};

// The causal convolution and its SiLU. Each kernel row is one sequence.
struct ConvStep {
  static constexpr Kernel kKernel = Kernel::kDeltaRule;

  const DecodedState* sequences;
  Matrix input;    // [tokens, channels]
  Matrix weight;   // [taps, channels], in float32.
  Matrix history;  // [slots, (taps - 1) * channels]: each sequence's latest inputs, oldest first.
  Matrix output;   // [sequences, channels], in float32.
  int channels;
  int taps;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const DecodedState sequence = sequences[row];
    const Value* newest = input.row<Value>(sequence.row);
    const float* newest_weight = weight.row<float>(taps - 1);
    auto* y = output.row<float>(row);
    threads.fill(y, channels, [=](int i) { return newest_weight[i] * float{newest[i]}; });
    for (std::int64_t tap = 0; tap + 1 < taps; ++tap) {
      const Value* x = history.row<Value>(sequence.from) + (tap * channels);
      const float* w = weight.row<float>(tap);
      threads.fill(y, channels, [=](int i) { return y[i] + (w[i] * float{x[i]}); });
      const Value* next = tap + 2 < taps ? x + channels : newest;
      threads.fill(history.row<Value>(sequence.to) + (tap * channels), channels,
                   [=](int i) { return float{next[i]}; });
    }
    threads.fill(y, channels, [=](int i) { return y[i] / (1 + Threads::exp(-y[i])); });
  }
};

// The delta rule. Each kernel row is one value head of one sequence.
struct DeltaStep {
  static constexpr Kernel kKernel = Kernel::kDeltaRule;

  const DecodedState* sequences;
  Matrix qkv;        // ConvStep's output.
  Matrix log_decay;  // [tokens, value_heads], in float32.
  Matrix beta;       // [tokens, value_heads], in float32.
  Matrix memory;     // [slots, value_heads * key_dim * value_dim], in float32.
  Matrix scratch;    // [sequences * value_heads, value_dim], in float32.
  Matrix output;     // [tokens, value_heads * value_dim]
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;

  // Sets `sums` [value_dim] to `weights` [key_dim] times `state` [key_dim, value_dim].
  template <class Threads>
  KERNEL_CODE void recall(const float* weights, const float* state, float* sums,
                          const Threads& threads) const {
    constexpr int kRowsAtOnce = 4;  // With more, a GPU thread would spill registers.
    const std::int64_t width = value_dim;
    threads.fill(sums, value_dim, [](int /*i*/) { return 0.0F; });
    int first = 0;
    for (; first + kRowsAtOnce <= key_dim; first += kRowsAtOnce) {
      const float* w = weights + first;
      const float* rows = state + (first * width);
      threads.fill(sums, value_dim, [=](int i) {
        const auto pair = [=](int j) {
          return (w[j] * rows[(j * width) + i]) + (w[j + 1] * rows[((j + 1) * width) + i]);
        };
        return sums[i] + (pair(0) + pair(2));
      });
    }
    for (; first < key_dim; ++first) {
      const float w = weights[first];
      const float* last_row = state + (first * width);
      threads.fill(sums, value_dim, [=](int i) { return sums[i] + (w * last_row[i]); });
    }
  }

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const DecodedState sequence = sequences[row / value_heads];
    const std::int64_t head = row % value_heads;
    const std::int64_t key_size = std::int64_t{key_heads} * key_dim;
    const float* all = qkv.row<float>(row / value_heads);
    const float* q = all + (head / (value_heads / key_heads) * key_dim);
    const float* k = q + key_size;
    const float* v = all + (2 * key_size) + (head * value_dim);
    const auto inverse_length = [&](const float* x) {
      return 1 /
             sqrtf(threads.sum(key_dim, [=](int i) { return x[i] * x[i]; }) + kDeltaNormEpsilon);
    };
    const float q_scale = inverse_length(q) / sqrtf(static_cast<float>(key_dim));
    const float k_scale = inverse_length(k);
    const float decay = Threads::exp(log_decay.row<float>(sequence.row)[head]);
    const float rate = beta.row<float>(sequence.row)[head];
    const float* before = memory.row<float>(sequence.from) + (head * key_dim * value_dim);
    float* after = memory.row<float>(sequence.to) + (head * key_dim * value_dim);
    auto* sums = scratch.row<float>(row);

    recall(k, before, sums, threads);
    threads.fill(sums, value_dim,
                 [=](int i) { return rate * (v[i] - (decay * k_scale * sums[i])); });
    for (std::int64_t j = 0; j < key_dim; ++j) {
      const float key = k[j] * k_scale;
      const float* old = before + (j * value_dim);
      threads.fill(after + (j * value_dim), value_dim,
                   [=](int i) { return (decay * old[i]) + (key * sums[i]); });
    }
    recall(q, after, sums, threads);
    threads.fill(output.row<Value>(sequence.row) + (head * value_dim), value_dim,
                 [=](int i) { return sums[i] * q_scale; });
  }
};

}  // namespace sluice::kernels
