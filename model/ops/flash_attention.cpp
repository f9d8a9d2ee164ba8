#include "model/ops/flash_attention.h"

#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>

#include <algorithm>

#include "model/ops/chunked_attention.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// Holds spans end to end, without padding. FlashAttention aligns the causal mask with a context's
// end, which is where a span's tokens are.
class FlashChunk final : public AttentionChunk {
 public:
  FlashChunk(std::span<const Span> spans, std::optional<std::int64_t> window, at::Device device) {
    if (window) std::tie(seen_before_, seen_after_) = std::pair(*window - 1, 0);
    std::vector<std::int32_t> gathered;
    std::vector<std::int32_t> query_ends{0};
    std::vector<std::int32_t> context_ends{0};
    first = spans.front().first;
    for (const Span& span : spans) {
      count += span.count;
      std::ranges::copy(span.context.slots(), std::back_inserter(gathered));
      query_ends.push_back(static_cast<std::int32_t>(count));
      context_ends.push_back(static_cast<std::int32_t>(gathered.size()));
      most_queries_ = std::max(most_queries_, span.count);
      longest_context_ = std::max(longest_context_, span.context.size());
    }
    slots = to_tensor(gathered, device);
    query_bounds_ = to_tensor(query_ends, device);
    context_bounds_ = to_tensor(context_ends, device);
  }

  [[nodiscard]] Tensors forward(const at::Tensor& queries, const at::Tensor& keys,
                                const at::Tensor& values) const override {
    const auto [output, logsumexp, random_state, unused, debug_mask] = at::_flash_attention_forward(
        queries, keys, values, query_bounds_, context_bounds_, most_queries_, longest_context_,
        /*dropout_p=*/0, /*is_causal=*/true, /*return_debug_mask=*/false, /*scale=*/std::nullopt,
        seen_before_, seen_after_);
    return {output, logsumexp, random_state, unused};
  }

  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                   const at::Tensor& keys, const at::Tensor& values,
                                                   const Tensors& kept,
                                                   const at::Tensor& gradient) const override {
    const auto [of_queries, of_keys, of_values] = at::_flash_attention_backward(
        gradient, queries, keys, values, kept[0], kept[1], query_bounds_, context_bounds_,
        most_queries_, longest_context_, /*dropout_p=*/0, /*is_causal=*/true, kept[2], kept[3],
        /*scale=*/std::nullopt, seen_before_, seen_after_);
    return {of_queries, of_keys, of_values};
  }

 private:
  at::Tensor query_bounds_;  // [spans + 1]: the offset at which each span's tokens begin.
  at::Tensor context_bounds_;
  // If told that no span has two tokens, FlashAttention would fold the heads into the tokens and
  // take a path that is meant for inference. It needs only an upper bound, so this starts at 2.
  std::int64_t most_queries_ = 2;
  std::int64_t longest_context_ = 0;
  // With a sliding window, these count the other tokens that a token sees on each side.
  std::optional<std::int64_t> seen_before_;
  std::optional<std::int64_t> seen_after_;
};

}  // namespace

Attend flash_attention(std::span<const Span> spans, std::optional<std::int64_t> window,
                       at::Device device) {
  AttentionChunks chunks;
  while (!spans.empty()) {
    std::size_t taken = 0;
    for (std::int64_t tokens = 0; taken < spans.size(); ++taken) {
      tokens += spans[taken].context.size() + kFlashSpanPadding;
      if (taken > 0 && tokens > kMaxGatheredTokens) break;
    }
    chunks.push_back(std::make_unique<FlashChunk>(spans.first(taken), window, device));
    spans = spans.subspan(taken);
  }
  return attend_in_chunks(std::move(chunks));
}

}  // namespace sluice
