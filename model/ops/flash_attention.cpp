#include "model/ops/flash_attention.h"

#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "model/ops/chunked_attention.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// The sequences of one call of FlashAttention, which lie end to end without padding. A causal mask
// is aligned with the end of a sequence's keys, which is where a span's tokens are.
class FlashCall {
 public:
  explicit FlashCall(bool is_causal, std::optional<std::int64_t> window = {})
      : is_causal_(is_causal) {
    if (window) std::tie(seen_before_, seen_after_) = std::pair(*window - 1, 0);
  }

  void add(std::int64_t query_count, std::int64_t key_count) {
    query_ends_.push_back(static_cast<std::int32_t>(queries() + query_count));
    key_ends_.push_back(static_cast<std::int32_t>(keys() + key_count));
    most_queries_ = std::max(most_queries_, query_count);
    most_keys_ = std::max(most_keys_, key_count);
  }
  void upload(at::Device device) {  // Call this after the last `add`.
    query_bounds_ = to_tensor(query_ends_, device);
    key_bounds_ = to_tensor(key_ends_, device);
  }

  [[nodiscard]] std::int64_t sequences() const { return std::ssize(query_ends_) - 1; }
  [[nodiscard]] std::int64_t queries() const { return query_ends_.back(); }
  [[nodiscard]] std::int64_t keys() const { return key_ends_.back(); }

  // The result starts with the output and its log-sum-exp, [heads, queries].
  [[nodiscard]] Tensors forward(const at::Tensor& q, const at::Tensor& k,
                                const at::Tensor& v) const {
    const auto [output, logsumexp, random_state, unused, debug_mask] = at::_flash_attention_forward(
        q, k, v, query_bounds_, key_bounds_, most_queries_, most_keys_, /*dropout_p=*/0, is_causal_,
        /*return_debug_mask=*/false, /*scale=*/std::nullopt, seen_before_, seen_after_);
    return {output, logsumexp, random_state, unused};
  }

  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& q, const at::Tensor& k,
                                                   const at::Tensor& v, const Tensors& kept,
                                                   const at::Tensor& gradient) const {
    const auto [of_queries, of_keys, of_values] = at::_flash_attention_backward(
        gradient, q, k, v, kept[0], kept[1], query_bounds_, key_bounds_, most_queries_, most_keys_,
        /*dropout_p=*/0, is_causal_, kept[2], kept[3], /*scale=*/std::nullopt, seen_before_,
        seen_after_);
    return {of_queries, of_keys, of_values};
  }

 private:
  bool is_causal_;
  std::vector<std::int32_t> query_ends_{0};
  std::vector<std::int32_t> key_ends_{0};
  at::Tensor query_bounds_;  // These are the two lists on the device.
  at::Tensor key_bounds_;
  // If told that no sequence has two queries, FlashAttention would fold the heads into the tokens
  // and take a path that is meant for inference. It needs only an upper bound, so this starts at 2.
  std::int64_t most_queries_ = 2;
  std::int64_t most_keys_ = 0;
  // With a sliding window, these count the other tokens that a token sees on each side.
  std::optional<std::int64_t> seen_before_;
  std::optional<std::int64_t> seen_after_;
};

class FlashChunk final : public AttentionChunk {
 public:
  FlashChunk(std::span<const Span> spans, std::optional<std::int64_t> window, at::Device device)
      : call_(/*is_causal=*/true, window) {
    std::vector<std::int32_t> gathered;
    for (const Span& span : spans) {
      call_.add(span.count, span.context.size());
      std::ranges::copy(span.context.slots(), std::back_inserter(gathered));
    }
    call_.upload(device);
    first = spans.front().first;
    count = call_.queries();
    slots = to_tensor(gathered, device);
  }

  [[nodiscard]] Tensors forward(const at::Tensor& queries, const at::Tensor& keys,
                                const at::Tensor& values) const override {
    return call_.forward(queries, keys, values);
  }
  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                   const at::Tensor& keys, const at::Tensor& values,
                                                   const Tensors& kept,
                                                   const at::Tensor& gradient) const override {
    return call_.backward(queries, keys, values, kept, gradient);
  }

 private:
  FlashCall call_;
};

// A call on consecutive rows of the queries, and consecutive slots of the keys and values.
struct CallInPlace {
  std::int64_t first_query;
  std::int64_t first_key;
  FlashCall call;

  [[nodiscard]] at::Tensor of_queries(const at::Tensor& all, int dim = 0) const {
    return all.narrow(dim, first_query, call.queries());
  }
  [[nodiscard]] at::Tensor of_keys(const at::Tensor& all) const {
    return all.narrow(0, first_key, call.keys());
  }
  [[nodiscard]] Tensors forward(const Tensors& x) const {
    return call.forward(of_queries(x[0]), of_keys(x[1]), of_keys(x[2]));
  }
};

class AttentionInPlace {
 public:
  AttentionInPlace(std::span<const Span> spans, at::Device device) {
    std::size_t deepest = 0;
    for (const Span& span : spans) {
      const std::vector<SlotRange>& ranges = span.context.ranges();
      INVARIANT(ranges.back().count == span.count);
      add(to_own_tokens_, /*is_causal=*/true, span.first, span.count, ranges.back());
      deepest = std::max(deepest, ranges.size() - 1);
    }
    for (std::size_t depth = 0; depth < deepest; ++depth) add_prefixes(spans, depth);
    for (auto* calls : {&to_own_tokens_, &to_prefixes_}) {
      for (CallInPlace& each : *calls) each.call.upload(device);
    }
  }

  // Returns what FlashCall::forward does, for the whole of each context.
  [[nodiscard]] Tensors forward(const Tensors& x) const {
    Tensors whole = attend_to_own_tokens(x);
    for (const CallInPlace& each : to_prefixes_) {
      const Tensors part = each.forward(x);
      const at::Tensor logsumexp = each.of_queries(whole[1], 1);
      const at::Tensor share = part[1].sub(logsumexp).sigmoid_().t().unsqueeze(2);
      each.of_queries(whole[0]).lerp_(part[0], share.to(part[0].dtype()));
      logsumexp.copy_(logsumexp.logaddexp(part[1]));
    }
    return whole;
  }

  // Given the merged output and log-sum-exp, each call's backward pass yields its exact share of
  // the gradients. It sums a prompt's gradient over the samples in float32.
  [[nodiscard]] Tensors backward(const Tensors& x, const Tensors& kept,
                                 const at::Tensor& gradient) const {
    Tensors sums;
    for (const at::Tensor& input : x) sums.push_back(at::zeros(input.sizes(), input.options()));
    for (const auto* calls : {&to_own_tokens_, &to_prefixes_}) {
      for (const CallInPlace& each : *calls) {
        const auto parts = each.call.backward(
            each.of_queries(x[0]), each.of_keys(x[1]), each.of_keys(x[2]),
            {each.of_queries(kept[0]), each.of_queries(kept[1], 1).contiguous(), kept[2], kept[3]},
            each.of_queries(gradient));
        each.of_queries(sums[0]).add_(parts[0]);
        each.of_keys(sums[1]).add_(parts[1]);
        each.of_keys(sums[2]).add_(parts[2]);
      }
    }
    return sums;
  }

 private:
  // Neighbouring spans whose contexts have the same range at this depth attend to it together.
  void add_prefixes(std::span<const Span> spans, std::size_t depth) {
    const auto has_prefix = [&](const Span& span) {
      return span.context.ranges().size() > depth + 1;
    };
    for (auto span = spans.begin();
         (span = std::find_if(span, spans.end(), has_prefix)) != spans.end();) {
      const std::int64_t first = span->first;
      const SlotRange prefix = span->context.ranges()[depth];
      const auto follows = [&] {
        return has_prefix(*span) && span->context.ranges()[depth].first == prefix.first;
      };
      std::int64_t queries = 0;
      for (; span != spans.end() && follows(); ++span) queries += span->count;
      add(to_prefixes_, /*is_causal=*/false, first, queries, prefix);
    }
  }

  // A sequence joins the last call if its queries and its keys both come right after that call's.
  static void add(std::vector<CallInPlace>& calls, bool is_causal, std::int64_t first_query,
                  std::int64_t queries, SlotRange keys) {
    const auto has_room = [&](const CallInPlace& last) {
      const std::int64_t padding = (last.call.sequences() + 1) * kFlashSpanPadding;
      return last.first_query + last.call.queries() == first_query &&
             last.first_key + last.call.keys() == keys.first &&
             last.call.queries() + queries + padding <= kMaxFlashTokens;
    };
    if (calls.empty() || !has_room(calls.back()))
      calls.push_back({first_query, keys.first, FlashCall(is_causal)});
    calls.back().call.add(queries, keys.count);
  }

  [[nodiscard]] Tensors attend_to_own_tokens(const Tensors& x) const {
    if (to_own_tokens_.size() == 1) return to_own_tokens_[0].forward(x);
    const at::Tensor& q = x[0];
    Tensors whole{at::empty(q.sizes(), q.options()),
                  at::empty({q.size(1), q.size(0)}, q.options().dtype(at::kFloat))};
    for (const CallInPlace& each : to_own_tokens_) {
      const Tensors part = each.forward(x);
      each.of_queries(whole[0]).copy_(part[0]);
      each.of_queries(whole[1], 1).copy_(part[1]);
      whole = {whole[0], whole[1], part[2], part[3]};
    }
    return whole;
  }

  std::vector<CallInPlace> to_own_tokens_;
  std::vector<CallInPlace> to_prefixes_;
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

Attend flash_attention_in_place(std::span<const Span> spans, at::Device device) {
  return [attention = std::make_shared<const AttentionInPlace>(spans, device)](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    const Tensors inputs{queries, keys, values};
    const auto kept = std::make_shared<Tensors>();
    const auto forward = [&] {
      *kept = attention->forward(inputs);
      // If the output's own backward function held the output, neither would ever be freed.
      return std::exchange(kept->front(), kept->front().detach());
    };
    return differentiable(inputs, forward,
                          [attention, kept](const Tensors& x, const at::Tensor& gradient) {
                            return attention->backward(x, *kept, gradient);
                          });
  };
}

}  // namespace sluice
