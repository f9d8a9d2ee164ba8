#include "generation/engine/sampler.h"

#include <ATen/ops/arange.h>

#include "model/ops/token_distribution.h"

namespace sluice {
namespace {

constexpr std::int64_t kRunLength = 128;

// Returns the index that `uniform` [rows, 1] selects by inverse-CDF sampling from the unnormalized
// probabilities `mass` [rows, n].
at::Tensor pick(const at::Tensor& mass, const at::Tensor& uniform) {
  const at::Tensor ends = mass.cumsum(1, at::kDouble);
  return ends.le(uniform.mul(ends.narrow(1, -1, 1))).sum(1, /*keepdim=*/true);
}

}  // namespace

Sampled sample(const at::Tensor& logits, const at::Tensor& temperatures,
               const at::Tensor& uniforms) {
  const std::int64_t last = logits.size(1) - 1;
  const TokenDistribution policy(logits, temperatures, kRunLength);
  const at::Tensor run = pick(policy.block_probs(), uniforms.narrow(1, 0, 1));
  const at::Tensor places = at::arange(kRunLength, run.options()).add(run, kRunLength);
  const at::Tensor tokens = places.clamp_max(last);
  const at::Tensor logprobs = policy.logprobs(tokens);
  // The clamp matters only for logits that are not finite, which can lead past the block's end.
  const at::Tensor offset =
      pick(logprobs.exp().masked_fill_(places.gt(last), 0), uniforms.narrow(1, 1, 1))
          .clamp_max_(kRunLength - 1);
  return {tokens.gather(1, offset).squeeze(1), logprobs.gather(1, offset).squeeze(1)};
}

Sampled sample_or_take_likeliest(const at::Tensor& logits, const at::Tensor& temperatures,
                                 const at::Tensor& uniforms) {
  const at::Tensor greedy = temperatures.eq(0);
  const Sampled drawn = sample(logits, temperatures.masked_fill(greedy, 1), uniforms);
  const at::Tensor by_chance = greedy.logical_not().squeeze(1);
  // Greedy rows are multiplied by 0 rather than masked, so that a NaN log-prob stays visible.
  return {drawn.tokens.where(by_chance, logits.argmax(1)), drawn.logprobs.mul(by_chance)};
}

}  // namespace sluice
