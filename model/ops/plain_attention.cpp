#include "model/ops/plain_attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "model/ops/chunked_attention.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// The tokens of a span from `begin` up to `end`. A long span has too many scores to be computed at
// once.
struct SpanPart {
  const Span* span;
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t count() const { return end - begin; }
  [[nodiscard]] std::int64_t context() const { return span->context.size() - span->count + end; }
};

// Parts of spans, padded to the most tokens and the longest context of any of them.
struct PaddedParts {
  std::vector<SpanPart> parts;
  std::int64_t tokens = 0;
  std::int64_t context = 0;

  void add(const SpanPart& part) {
    parts.push_back(part);
    tokens = std::max(tokens, part.count());
    context = std::max(context, part.context());
  }

  // The last condition keeps the padded rows from outnumbering the whole batch's tokens.
  [[nodiscard]] bool has_room_for(const SpanPart& part, std::int64_t heads,
                                  std::int64_t batch_tokens) const {
    const std::int64_t rows = (std::ssize(parts) + 1) * std::max(tokens, part.count());
    const std::int64_t width = std::max(context, part.context());
    return heads * rows * width <= kMaxScores &&
           (std::ssize(parts) + 1) * width <= kMaxGatheredTokens && rows <= batch_tokens;
  }
};

// The query heads that share a KV head are folded into the tokens, so that no key is repeated for
// them. Queries are then [parts, kv_heads, heads / kv_heads * tokens, head_dim].
class PlainChunk final : public AttentionChunk {
 public:
  PlainChunk(const PaddedParts& padded, std::optional<std::int64_t> window, at::Device device)
      : parts_(std::ssize(padded.parts)), tokens_(padded.tokens), window_(window) {
    std::vector<std::int32_t> gathered;
    std::vector<std::int64_t> padded_rows;
    std::vector<std::int64_t> last_seen;
    first = padded.parts.front().span->first + padded.parts.front().begin;
    for (const SpanPart& part : padded.parts) {
      count += part.count();
      const std::vector<std::int64_t> context = part.span->context.slots();
      for (std::int64_t i = 0; i < padded.context; ++i)
        gathered.push_back(static_cast<std::int32_t>(context[std::min(i, part.context() - 1)]));
      for (std::int64_t i = 0; i < tokens_; ++i) {
        if (i < part.count()) padded_rows.push_back(std::ssize(last_seen));
        last_seen.push_back(part.context() - part.count() + std::min(i, part.count() - 1));
      }
    }
    slots = to_tensor(gathered, device);
    padded_rows_ = to_tensor(padded_rows, device);
    last_seen_ = to_tensor(last_seen, device).view({parts_, 1, 1, tokens_, 1});
  }

  [[nodiscard]] Tensors forward(const at::Tensor& queries, const at::Tensor& keys,
                                const at::Tensor& values) const override {
    const at::Tensor weights = attention_weights(pad(queries, keys.size(1)), by_head(keys));
    return {unpad(weights.matmul(by_head(values))).to(queries.dtype())};
  }

  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                   const at::Tensor& keys, const at::Tensor& values,
                                                   const Tensors& /*kept*/,
                                                   const at::Tensor& gradient) const override {
    const at::Tensor q = pad(queries, keys.size(1));
    const at::Tensor k = by_head(keys);
    const at::Tensor of_output = pad(gradient, keys.size(1));
    const at::Tensor weights = attention_weights(q, k);
    const at::Tensor of_scores = of_output.matmul(by_head(values).mT()).mul_(weights);
    of_scores.addcmul_(weights, of_scores.sum(-1, /*keepdim=*/true), -1).mul_(scale_of(q));
    const auto by_slot = [](const at::Tensor& x) { return x.transpose(1, 2).flatten(0, 1); };
    return {unpad(of_scores.matmul(k)), by_slot(of_scores.mT().matmul(q)),
            by_slot(weights.mT().matmul(of_output))};
  }

 private:
  static double scale_of(const at::Tensor& q) { return 1 / std::sqrt(q.size(-1)); }

  [[nodiscard]] at::Tensor attention_weights(const at::Tensor& q, const at::Tensor& k) const {
    const at::Tensor scores = q.matmul(k.mT()).mul_(scale_of(q));
    const at::Tensor places = at::arange(k.size(2), last_seen_.options());
    const at::Tensor hidden = places.gt(last_seen_);
    if (window_) hidden.logical_or_(places.le(last_seen_.sub(*window_)));
    scores.unflatten(2, {-1, tokens_}).masked_fill_(hidden, -INFINITY);
    return scores.softmax(-1);
  }

  // Reshapes [slots, kv_heads, head_dim] to [parts, kv_heads, context, head_dim].
  [[nodiscard]] at::Tensor by_head(const at::Tensor& rows) const {
    return rows.unflatten(0, {parts_, -1}).transpose(1, 2).to(at::kFloat).contiguous();
  }

  // The padding is zero, so it adds nothing to a gradient.
  [[nodiscard]] at::Tensor pad(const at::Tensor& rows, std::int64_t kv_heads) const {
    return at::zeros({parts_ * tokens_, rows.size(1), rows.size(2)},
                     rows.options().dtype(at::kFloat))
        .index_copy_(0, padded_rows_, rows.to(at::kFloat))
        .unflatten(0, {parts_, tokens_})
        .transpose(1, 2)
        .reshape({parts_, kv_heads, -1, rows.size(2)});
  }

  [[nodiscard]] at::Tensor unpad(const at::Tensor& padded) const {
    return padded.view({parts_, -1, tokens_, padded.size(3)})
        .transpose(1, 2)
        .flatten(0, 1)
        .index_select(0, padded_rows_);
  }

  std::int64_t parts_;
  std::int64_t tokens_;
  std::optional<std::int64_t> window_;
  at::Tensor padded_rows_;  // The row of each real token among the padded rows.
  at::Tensor last_seen_;    // The last context position that each padded token attends to.
};

}  // namespace

Attend plain_attention(std::span<const Span> spans, const AttentionSpec& attention,
                       at::Device device) {
  const std::int64_t heads = attention.heads;
  const std::int64_t batch_tokens = spans.back().first + spans.back().count;
  AttentionChunks chunks;
  PaddedParts next;
  for (const Span& span : spans) {
    const auto at_once = std::max<std::int64_t>(1, kMaxScores / (heads * span.context.size()));
    for (std::int64_t begin = 0; begin < span.count; begin += at_once) {
      const SpanPart part{&span, begin, std::min(span.count, begin + at_once)};
      if (!next.parts.empty() && !next.has_room_for(part, heads, batch_tokens))
        chunks.push_back(
            std::make_unique<PlainChunk>(std::exchange(next, {}), attention.window, device));
      next.add(part);
    }
  }
  chunks.push_back(std::make_unique<PlainChunk>(next, attention.window, device));
  return attend_in_chunks(std::move(chunks));
}

}  // namespace sluice
