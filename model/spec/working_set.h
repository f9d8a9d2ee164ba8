#pragma once

#include <algorithm>
#include <cstdint>

#include "model/spec/model_spec.h"

// Limits on the temporary tensors that would otherwise grow with the batch. Work beyond a limit is
// done in chunks, and the memory plan counts on that.
namespace sluice {

// Attention on a GPU copies the keys and values of this many tokens at once, or of one longer
// sequence.
inline constexpr std::int64_t kMaxGatheredTokens = 1 << 14;

// FlashAttention's backward pass allocates room for this many extra tokens for each sequence.
inline constexpr std::int64_t kFlashSpanPadding = 128;

// The reference attention (plain_attention.h) holds this many scores at once, over all heads.
inline constexpr std::int64_t kMaxScores = 1 << 26;

// Gated DeltaNet goes through a sequence in chunks of this many tokens, and its plain form
// (plain_delta_rule.h) works on this many chunks at once.
inline constexpr std::int64_t kDeltaChunkTokens = 64;
inline constexpr std::int64_t kMaxDeltaChunks = 64;

// A row kernel's plain twin (its LibTorch reference) works on this many values at once.
inline constexpr std::int64_t kMaxTwinValues = 1 << 22;

// An offloaded optimizer has the state of this many weights on the GPU at once.
inline constexpr std::int64_t kMaxStreamedValues = 1 << 24;

// Returns the number of tokens whose logits are held at once.
inline std::int64_t logit_chunk(const ModelSpec& model, bool on_gpu) {
  return std::max<std::int64_t>(1, (on_gpu ? 1 << 28 : 1 << 25) / model.vocabulary);
}

inline bool flash_attention_takes(std::int64_t head_dim, bool bfloat16) {
  return bfloat16 && head_dim % 8 == 0 && (head_dim <= 128 || head_dim == 256);
}

// Returns whether LibTorch's grouped matmul takes experts' matrices of this shape on a GPU.
inline bool grouped_matmul_takes(std::int64_t outputs, std::int64_t inputs, bool bfloat16) {
  return bfloat16 && outputs % 8 == 0 && inputs % 8 == 0;
}

}  // namespace sluice
