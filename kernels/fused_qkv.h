#pragma once

#include "kernels/layer.h"

namespace sluice::kernels {

// The row kernel (see rows.h) that does all that a generation server needs between the QKV matmul
// and attention: the bias, the norm of each head, RoPE, and the write to the KV cache. Each kernel
// row is one head of one token. It rounds where the separate operations do, which are its twin.
struct FusedQkv {
  static constexpr Kernel kKernel = Kernel::kFusedQkv;

  Matrix input;  // [tokens, (heads + 2 * kv_heads) * head_dim]. The kernel overwrites it.
  // Each of these three has a null `start` if the model lacks it.
  Matrix bias;
  Matrix query_norm;
  Matrix key_norm;
  Matrix cos;  // [tokens, half], in float32.
  Matrix sin;
  const std::int64_t* slots;  // The cache slot of each token.
  Matrix queries;             // [tokens, heads * head_dim]
  Matrix keys;                // A row is a slot, whose heads are `head_stride` values apart.
  Matrix values;
  std::int64_t head_stride;
  int heads;
  int kv_heads;
  int head_dim;
  int half;  // See Rotate. It is 0 in a layer without RoPE.
  float epsilon;
  float norm_offset;
  float query_scale;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const int heads_in_all = heads + (2 * kv_heads);
    const std::int64_t token = row / heads_in_all;
    const std::int64_t head = row % heads_in_all;
    Value* x = input.row<Value>(token) + (head * head_dim);
    if (bias.start != nullptr) {
      const Value* b = bias.row<Value>(0) + (head * head_dim);
      threads.fill(x, head_dim, [=](int i) { return float{x[i]} + float{b[i]}; });
    }
    if (head >= heads + kv_heads) {
      Value* value = values.row<Value>(slots[token]) + ((head - heads - kv_heads) * head_stride);
      return threads.fill(value, head_dim, [=](int i) { return float{x[i]}; });
    }

    const bool is_query = head < heads;
    if (query_norm.start != nullptr) {
      const Matrix weight{is_query ? query_norm.start : key_norm.start, 0};
      Norm{{x, 0}, weight, {x, 0}, head_dim, epsilon, norm_offset}.run<Value>(0, threads);
    }
    threads.sync();
    Value* y = is_query ? queries.row<Value>(token) + (head * head_dim)
                        : keys.row<Value>(slots[token]) + ((head - heads) * head_stride);
    Rotate{{x, 0}, cos, sin, {y, 0}, 1, head_dim, half, 1}.run<Value>(token, threads);
    if (!is_query || query_scale == 1) return;
    threads.sync();
    threads.fill(y, head_dim, [y, scale = query_scale](int i) { return float{y[i]} * scale; });
  }
};

}  // namespace sluice::kernels
