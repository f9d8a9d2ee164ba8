#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <set>

#include "gpu/decode_problem.h"
#include "kernels/choice.h"
#include "model/spec/model_spec.h"
#include "runtime/base/number.h"

// Limits on the temporary tensors that would otherwise grow with the batch. Work beyond a limit is
// done in chunks, and the memory plan counts on that.
namespace sluice {

// Attention on a GPU copies the keys and values of this many tokens at once, or of one longer
// sequence.
inline constexpr std::int64_t kMaxGatheredTokens = 1 << 14;

// FlashAttention's backward pass allocates room for this many extra tokens for each sequence.
inline constexpr std::int64_t kFlashSpanPadding = 128;

// A learner gives FlashAttention this many tokens at once, with that padding, or one longer group.
inline constexpr std::int64_t kMaxFlashTokens = 1 << 15;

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

// A decode step of up to this many sequences runs as a CUDA graph.
inline constexpr std::int64_t kMaxGraphBatch = 512;

// Returns the size to which such a step is padded, so that a few graphs serve for all.
inline std::int64_t graph_batch(std::int64_t sequences) {
  return sequences <= 32 ? static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(sequences))
                         : round_up<std::int64_t>(sequences, 32);
}

// Returns the number of tokens whose logits are held at once.
inline std::int64_t logit_chunk(const ModelSpec& model, bool on_gpu) {
  return std::max<std::int64_t>(1, (on_gpu ? 1 << 28 : 1 << 25) / model.vocabulary);
}

inline bool fused_qkv_takes(const AttentionSpec& attention) {
  return !attention.output_gate && attention.qk_norm != QkNorm::kAllHeads;
}

inline bool flash_attention_takes(std::int64_t head_dim, bool bfloat16) {
  return bfloat16 && head_dim % 8 == 0 && (head_dim <= 128 || head_dim == 256);
}

// Returns whether LibTorch's grouped matmul takes experts' matrices of this shape on a GPU.
inline bool grouped_matmul_takes(std::int64_t outputs, std::int64_t inputs, bool bfloat16) {
  return bfloat16 && outputs % 8 == 0 && inputs % 8 == 0;
}

// Returns whether a GPU can decode with no word from the host between two kernels, as a graph must.
inline bool graph_takes(const ModelSpec& model, bool bfloat16, std::optional<int> lora_rank,
                        const std::set<Kernel>& disabled) {
  if (disabled.contains(Kernel::kGraph) || disabled.contains(Kernel::kDecodeAttention) ||
      !gpu::decode_kernel_takes(model.attention().head_dim)) {
    return false;
  }
  if (model.delta_net() != nullptr && disabled.contains(Kernel::kDeltaRule)) return false;
  return model.moe() == nullptr ||
         (!disabled.contains(Kernel::kGroupedMatmul) &&
          grouped_matmul_takes(model.moe()->intermediate, model.hidden, bfloat16) &&
          grouped_matmul_takes(lora_rank.value_or(0), model.hidden, bfloat16));
}

}  // namespace sluice
