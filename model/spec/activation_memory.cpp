#include "model/spec/activation_memory.h"

#include <algorithm>
#include <cmath>

#include "model/spec/working_set.h"

namespace sluice {
namespace {

constexpr double kFloat = 4;

double tensors_of_a_matmul(const MlpSpec& mlp, const ModelOptions& options) {
  if (options.lora_rank) return 3;
  return mlp.bias ? 2 : 1;
}

}  // namespace

ActivationMemory::ActivationMemory(const LayerSpec& layer, std::int64_t hidden,
                                   const ModelOptions& options, bool on_gpu)
    : ActivationMemory(std::get<AttentionSpec>(layer.mixer), std::get<MlpSpec>(layer.ffn), hidden,
                       options, on_gpu) {}

ActivationMemory::ActivationMemory(const AttentionSpec& attention, const MlpSpec& mlp,
                                   std::int64_t hidden, const ModelOptions& options, bool on_gpu)
    : hidden_(hidden),
      inner_(mlp.intermediate),
      heads_(attention.heads),
      head_dim_(attention.head_dim),
      queries_(heads_ * head_dim_),
      keys_(attention.kv_heads * head_dim_),
      normed_heads_(attention.qk_norm ? queries_ + keys_ : 0),
      lora_rank_(options.lora_rank.value_or(0)),
      value_(options.dtype == Precision::kBfloat16 ? 2 : 4),
      matmul_tensors_(tensors_of_a_matmul(mlp, options)),
      is_flash_(on_gpu && !options.disable_kernels.contains(Kernel::kAttention) &&
                flash_attention_takes(attention.head_dim, value_ == 2)),
      is_plain_(on_gpu ? !is_flash_ : options.disable_kernels.contains(Kernel::kAttention)) {}

double ActivationMemory::inputs(const BatchShape& batch) const {
  const double parts = batch.spans + (batch.tokens * heads_ * batch.longest_context / kMostScores);
  const double slots = is_plain_ ? parts * batch.longest_context : batch.contexts;
  return (batch.tokens * (64 + (kFloat * head_dim_))) + (4 * slots);
}

double ActivationMemory::forward(const BatchShape& batch) const {
  const double throughout = hidden_ + (2 * queries_) + (2 * keys_) + normed_heads_;
  const double attention = (batch.tokens * ((2 * queries_) + keys_) * value_) +
                           attention_forward(batch) +
                           ((batch.prefix > 0 ? batch.prefix + batch.tokens : 0) * key_and_value());
  const double mlp = std::max(batch.tokens, batch.outputs) * value_ *
                     ((3 * hidden_) + std::max(3 * inner_, 2 * inner_ * matmul_tensors_));
  return (batch.tokens * throughout * value_) + std::max(attention, mlp);
}

// Counts the input and its norm, the QKV matmul's output, the rotated queries and keys, the copy of
// keys and values that the learner stacks, and the result with its log-sum-exp.
double ActivationMemory::attention_half(const BatchShape& batch) const {
  const double own =
      (2 * hidden_) + (3 * queries_) + (4 * keys_) + normed_heads_ + (3 * lora_rank_);
  const double read =
      batch.prefix > 0 ? 2 * keys_ * (batch.prefix + batch.tokens) : keys_ * batch.tokens;
  return (((batch.tokens * own) + read) * value_) + (batch.tokens * heads_ * kFloat);
}

// Counts the input and its norm, the gate and up matmul's output, and SwiGLU's result.
double ActivationMemory::mlp_half(double rows) const {
  return rows * ((2 * hidden_) + (3 * inner_) + (4 * lora_rank_)) * value_;
}

double ActivationMemory::kept(const BatchShape& batch, bool is_last) const {
  if (!is_last) return attention_half(batch) + mlp_half(batch.tokens);
  return attention_half(batch) + mlp_half(batch.outputs) + (batch.outputs * queries_ * value_);
}

// By the time that attention goes backward, what the MLP kept has been freed.
double ActivationMemory::backward(const BatchShape& batch) const {
  const double gradients = batch.tokens * 2 * hidden_ * value_;
  const double mlp = batch.tokens * 2 * inner_ * value_ * (lora_rank_ > 0 ? 1.5 : 1);
  const double attention = (batch.tokens * queries_ * value_) + attention_backward(batch) -
                           mlp_half(std::min(batch.tokens, batch.outputs));
  return gradients + std::max(mlp, attention);
}

// Returns the number of context tokens that the largest attention chunk gathers.
double ActivationMemory::gathered(const BatchShape& batch) const {
  return std::min(is_plain_ ? batch.spans * batch.longest_context : batch.contexts,
                  std::max<double>(kMostGatheredTokens, batch.longest_context));
}

// Returns the bytes of plain attention's largest chunk: two tensors of scores, their mask, and the
// queries and results in their several forms.
double ActivationMemory::scores(const BatchShape& batch) const {
  const double count = std::min<double>(heads_ * batch.tokens * batch.longest_context, kMostScores);
  return (count * ((2 * kFloat) + (1 / heads_))) + (batch.tokens * 4 * queries_ * kFloat);
}

double ActivationMemory::attention_forward(const BatchShape& batch) const {
  if (is_plain_)
    return (gathered(batch) * (key_and_value() + (2 * keys_ * kFloat))) + scores(batch);
  if (!is_flash_) return 0;
  const double tokens = std::min(batch.tokens, gathered(batch));
  return (gathered(batch) * key_and_value()) + (tokens * queries_ * value_);
}

double ActivationMemory::attention_backward(const BatchShape& batch) const {
  const double sums = (batch.tokens * queries_ * value_) +
                      ((batch.prefix + batch.tokens) * 2 * keys_ * (kFloat + value_));
  if (is_plain_)
    return sums + (gathered(batch) * (key_and_value() + (4 * keys_ * kFloat))) + scores(batch);
  if (!is_flash_) return sums;
  // FlashAttention makes the gradients of keys and values for each query head, before it sums the
  // heads that share a KV head. It sums the queries' gradients in float32, with head_dim padded to
  // a multiple of 32.
  const double for_each_head = queries_ > keys_ ? 2 * queries_ * value_ : 0;
  const double padded_tokens =
      std::min(batch.tokens + (kFlashSpanPadding * batch.spans),
               std::max<double>(kMostGatheredTokens, batch.longest_context + kFlashSpanPadding));
  return sums + (gathered(batch) * ((2 * key_and_value()) + for_each_head)) +
         (std::min(batch.tokens, gathered(batch)) * queries_ * value_) +
         (padded_tokens * heads_ * ((32 * std::ceil(head_dim_ / 32)) + 1) * kFloat);
}

}  // namespace sluice
