#include "model/ops/invariant_attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

constexpr std::int64_t kTokensAtOnce = 32;
constexpr std::int64_t kPlacesAtOnce = 256;
static_assert(2 * kTokensAtOnce * kPlacesAtOnce <= kMaxGatheredTokens);

// The contexts of kTokensAtOnce tokens, each a range in the list of all the batch's slots.
struct Contexts {
  at::Tensor begins;  // [tokens, 1]
  at::Tensor lasts;
  std::int64_t longest;
};

// This is FlashAttention's online softmax. Places past a token's context change nothing.
at::Tensor attend_online(const at::Tensor& queries, const at::Tensor& keys,
                         const at::Tensor& values, const at::Tensor& slots,
                         const Contexts& contexts) {
  const at::Tensor q = queries.unflatten(1, {keys.size(1), -1}).mul(1 / std::sqrt(queries.size(2)));
  at::Tensor top = at::full({q.size(0), q.size(1), q.size(2), 1}, -INFINITY, q.options());
  const at::Tensor total = at::zeros(top.sizes(), q.options());
  const at::Tensor sums = at::zeros(q.sizes(), q.options());
  for (std::int64_t first = 0; first < contexts.longest; first += kPlacesAtOnce) {
    const at::Tensor places =
        at::arange(first, first + kPlacesAtOnce, contexts.begins.options()).add(contexts.begins);
    const at::Tensor wanted = slots.index_select(0, places.minimum(contexts.lasts).flatten());
    const auto gathered = [&](const at::Tensor& cache) {
      return cache.index_select(0, wanted)
          .unflatten(0, places.sizes())
          .transpose(1, 2)
          .to(at::kFloat)
          .contiguous();
    };
    const at::Tensor scores =
        q.matmul(gathered(keys).mT())
            .masked_fill_(places.gt(contexts.lasts).view({-1, 1, 1, kPlacesAtOnce}), -INFINITY);
    const at::Tensor new_top = top.maximum(scores.amax(-1, /*keepdim=*/true));
    const at::Tensor fading = std::exchange(top, new_top).sub(new_top).exp_();
    const at::Tensor& weights = scores.sub_(top).exp_();
    total.mul_(fading).add_(weights.sum(-1, /*keepdim=*/true));
    sums.mul_(fading).add_(weights.matmul(gathered(values)));
  }
  return sums.div_(total).flatten(1, 2);
}

}  // namespace

Attend invariant_attention(std::span<const Span> spans, const AttentionSpec& attention,
                           at::Device device) {
  std::vector<std::int64_t> slots;
  std::vector<std::array<std::int64_t, 2>> ranges;
  for (const Span& span : spans) {
    const std::int64_t begin = std::ssize(slots);
    std::ranges::copy(span.context.slots(), std::back_inserter(slots));
    for (std::int64_t last = std::ssize(slots) - span.count; last < std::ssize(slots); ++last)
      ranges.push_back({std::max(begin, last + 1 - attention.window.value_or(INT32_MAX)), last});
  }
  ranges.resize(round_up(std::ssize(ranges), kTokensAtOnce));
  const at::Tensor all = send_to(device, view_as<std::int64_t>(ranges).clone()).view({-1, 2});
  std::vector<Contexts> chunks;
  for (std::int64_t first = 0; first < std::ssize(ranges); first += kTokensAtOnce) {
    const at::Tensor own = all.narrow(0, first, kTokensAtOnce);
    Contexts& chunk = chunks.emplace_back(Contexts{own.narrow(1, 0, 1), own.narrow(1, 1, 1), 0});
    for (const auto [begin, last] : std::span(ranges).subspan(first, kTokensAtOnce))
      chunk.longest = std::max(chunk.longest, last + 1 - begin);
  }
  return [chunks, slots = to_tensor(slots, device)](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    std::vector<at::Tensor> results;
    for (const at::Tensor& part : queries.split(kTokensAtOnce)) {
      const at::Tensor padded =
          at::zeros({kTokensAtOnce, part.size(1), part.size(2)}, part.options().dtype(at::kFloat));
      padded.narrow(0, 0, part.size(0)).copy_(part);
      results.push_back(attend_online(padded, keys, values, slots, chunks[results.size()])
                            .narrow(0, 0, part.size(0))
                            .to(part.dtype()));
    }
    return at::cat(results);
  };
}

}  // namespace sluice
