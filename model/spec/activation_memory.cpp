#include "model/spec/activation_memory.h"

#include <algorithm>
#include <cmath>

#include "model/spec/working_set.h"

namespace sluice {
namespace {

constexpr double kFloat32Bytes = 4;
constexpr double kSlotIndexBytes = 4;
constexpr double kIndexBytesPerToken = 64;  // An allowance for ids, positions and similar indices.

// Returns how many tensors of a matmul's output size are alive at once. A bias and an adapter each
// need temporaries of that size.
double outputs_per_matmul(const MlpSpec& mlp, const ModelOptions& options) {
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
      intermediate_size_(mlp.intermediate),
      heads_(attention.heads),
      head_dim_(attention.head_dim),
      q_size_(heads_ * head_dim_),
      kv_size_(attention.kv_heads * head_dim_),
      qk_norm_size_(attention.qk_norm ? q_size_ + kv_size_ : 0),
      lora_rank_(options.lora_rank.value_or(0)),
      element_bytes_(options.dtype == Precision::kBfloat16 ? 2 : 4),
      outputs_per_matmul_(outputs_per_matmul(mlp, options)),
      is_flash_(on_gpu && !options.disable_kernels.contains(Kernel::kAttention) &&
                flash_attention_takes(attention.head_dim, element_bytes_ == 2)),
      is_plain_(on_gpu ? !is_flash_ : options.disable_kernels.contains(Kernel::kAttention)) {}

double ActivationMemory::inputs(const BatchShape& batch) const {
  const double parts = batch.spans + (batch.tokens * heads_ * batch.longest_context / kMaxScores);
  const double slots = is_plain_ ? parts * batch.longest_context : batch.contexts;
  return (batch.tokens * (kIndexBytesPerToken + (kFloat32Bytes * head_dim_))) +
         (kSlotIndexBytes * slots);
}

double ActivationMemory::forward(const BatchShape& batch) const {
  const double live_elements = hidden_ + (2 * q_size_) + (2 * kv_size_) + qk_norm_size_;
  const double attention = (batch.tokens * ((2 * q_size_) + kv_size_) * element_bytes_) +
                           attention_forward(batch) +
                           ((batch.prefix > 0 ? batch.prefix + batch.tokens : 0) * key_and_value());
  const double mlp = std::max(batch.tokens, batch.outputs) * element_bytes_ *
                     ((3 * hidden_) + std::max(3 * intermediate_size_,
                                               2 * intermediate_size_ * outputs_per_matmul_));
  return (batch.tokens * live_elements * element_bytes_) + std::max(attention, mlp);
}

// Counts the input and its norm, the QKV matmul's output, the rotated queries and keys, the copy of
// keys and values that the learner stacks, and the result with its log-sum-exp.
double ActivationMemory::attention_saved_bytes(const BatchShape& batch) const {
  const double own =
      (2 * hidden_) + (3 * q_size_) + (4 * kv_size_) + qk_norm_size_ + (3 * lora_rank_);
  const double read =
      batch.prefix > 0 ? 2 * kv_size_ * (batch.prefix + batch.tokens) : kv_size_ * batch.tokens;
  return (((batch.tokens * own) + read) * element_bytes_) + (batch.tokens * heads_ * kFloat32Bytes);
}

// Counts the input and its norm, the gate and up matmul's output, and SwiGLU's result.
double ActivationMemory::mlp_saved_bytes(double rows) const {
  return rows * ((2 * hidden_) + (3 * intermediate_size_) + (4 * lora_rank_)) * element_bytes_;
}

double ActivationMemory::kept(const BatchShape& batch, bool is_last) const {
  if (!is_last) return attention_saved_bytes(batch) + mlp_saved_bytes(batch.tokens);
  return attention_saved_bytes(batch) + mlp_saved_bytes(batch.outputs) +
         (batch.outputs * q_size_ * element_bytes_);
}

// By the time that attention goes backward, what the MLP kept has been freed.
double ActivationMemory::backward(const BatchShape& batch) const {
  const double gradients = batch.tokens * 2 * hidden_ * element_bytes_;
  // An adapter adds a third gradient of the intermediate size to the MLP's two.
  const double mlp =
      batch.tokens * 2 * intermediate_size_ * element_bytes_ * (lora_rank_ > 0 ? 1.5 : 1);
  const double attention = (batch.tokens * q_size_ * element_bytes_) + attention_backward(batch) -
                           mlp_saved_bytes(std::min(batch.tokens, batch.outputs));
  return gradients + std::max(mlp, attention);
}

// Returns the number of context tokens that the largest attention chunk gathers.
double ActivationMemory::gathered(const BatchShape& batch) const {
  return std::min(is_plain_ ? batch.spans * batch.longest_context : batch.contexts,
                  std::max<double>(kMaxGatheredTokens, batch.longest_context));
}

// Returns the bytes of plain attention's largest chunk: two tensors of scores, their mask, and the
// queries and results in their several forms.
double ActivationMemory::scores(const BatchShape& batch) const {
  const double count = std::min<double>(heads_ * batch.tokens * batch.longest_context, kMaxScores);
  return (count * ((2 * kFloat32Bytes) + (1 / heads_))) +
         (batch.tokens * 4 * q_size_ * kFloat32Bytes);
}

double ActivationMemory::attention_forward(const BatchShape& batch) const {
  if (is_plain_)
    return (gathered(batch) * (key_and_value() + (2 * kv_size_ * kFloat32Bytes))) + scores(batch);
  if (!is_flash_) return 0;
  const double tokens = std::min(batch.tokens, gathered(batch));
  return (gathered(batch) * key_and_value()) + (tokens * q_size_ * element_bytes_);
}

double ActivationMemory::attention_backward(const BatchShape& batch) const {
  const double sums =
      (batch.tokens * q_size_ * element_bytes_) +
      ((batch.prefix + batch.tokens) * 2 * kv_size_ * (kFloat32Bytes + element_bytes_));
  if (is_plain_)
    return sums + (gathered(batch) * (key_and_value() + (4 * kv_size_ * kFloat32Bytes))) +
           scores(batch);
  if (!is_flash_) return sums;
  // FlashAttention makes the gradients of keys and values for each query head, before it sums the
  // heads that share a KV head. It sums the queries' gradients in float32, with head_dim padded to
  // a multiple of 32.
  const double for_each_head = q_size_ > kv_size_ ? 2 * q_size_ * element_bytes_ : 0;
  const double padded_tokens =
      std::min(batch.tokens + (kFlashSpanPadding * batch.spans),
               std::max<double>(kMaxGatheredTokens, batch.longest_context + kFlashSpanPadding));
  return sums + (gathered(batch) * ((2 * key_and_value()) + for_each_head)) +
         (std::min(batch.tokens, gathered(batch)) * q_size_ * element_bytes_) +
         (padded_tokens * heads_ * ((32 * std::ceil(head_dim_ / 32)) + 1) * kFloat32Bytes);
}

}  // namespace sluice
