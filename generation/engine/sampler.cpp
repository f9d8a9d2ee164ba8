#include "generation/engine/sampler.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>

#include "model/ops/rows.h"
#include "model/ops/token_distribution.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

constexpr std::int64_t kRunLength = 128;

// Returns the index that `uniform` [rows, 1] selects by inverse-CDF sampling from the unnormalized
// probabilities `mass` [rows, n].
at::Tensor pick(const at::Tensor& mass, const at::Tensor& uniform) {
  const at::Tensor ends = mass.cumsum(1, at::kDouble);
  return ends.le(uniform.mul(ends.narrow(1, -1, 1))).sum(1, /*keepdim=*/true);
}

// This is the plain twin of kernels::Draw. `greedy` is [rows, 1].
at::Tensor plain_sample(const at::Tensor& logits, const at::Tensor& temperatures,
                        const at::Tensor& greedy, const at::Tensor& uniforms) {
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
  const at::Tensor by_chance = greedy.logical_not().squeeze(1);
  const at::Tensor drawn = tokens.gather(1, offset).squeeze(1).where(by_chance, logits.argmax(1));
  // Greedy rows are multiplied by 0 rather than masked, so that a NaN log-prob stays visible.
  return at::stack({drawn.to(at::kFloat), logprobs.gather(1, offset).squeeze(1).mul(by_chance)}, 1);
}

}  // namespace

at::Tensor sample(const at::Tensor& logits, const at::Tensor& temperatures,
                  const at::Tensor& uniforms) {
  const std::int64_t rows = logits.size(0);
  const at::Tensor of_rows = temperatures.expand({rows, 1});
  const at::Tensor greedy = of_rows.eq(0);
  const at::Tensor divisors = of_rows.masked_fill(greedy, 1);
  if (!is_enabled(Kernel::kSampling)) return plain_sample(logits, divisors, greedy, uniforms);
  const RunMasses runs(logits, divisors, kRunLength);
  at::Tensor drawn = at::empty({rows, 2}, logits.options());
  run_rows(kernels::Draw{runs.kernel, matrix_of(of_rows), memory_of<double>(uniforms).data(),
                         matrix_of(drawn)},
           rows, runs.kernel.runs + kRunLength, logits);
  return drawn;
}

at::Tensor truncate(const at::Tensor& logits, const at::Tensor& temperatures,
                    const at::Tensor& limits, std::int64_t width) {
  const at::Tensor top_p = limits.narrow(1, 0, 1);
  const at::Tensor top_k = limits.narrow(1, 1, 1);
  const at::Tensor has_k = top_k.gt(0);
  const at::Tensor is_truncated = has_k.logical_or(top_p.lt(1));
  const auto [values, tokens] = logits.topk(width);
  const at::Tensor is_past_k = at::arange(width, top_k.options()).ge(top_k).logical_and_(has_k);
  const at::Tensor probs =
      TokenDistribution(logits, temperatures.masked_fill(temperatures.eq(0), 1))
          .logprobs(tokens)
          .exp_()
          .masked_fill_(is_past_k, 0);
  const at::Tensor ends = probs.cumsum(1, at::kDouble);
  const at::Tensor enough = ends.narrow(1, -1, 1).masked_fill(has_k.logical_not(), 1).mul_(top_p);
  // The token that crosses top_p is kept, and so is a NaN, which must stay visible.
  const at::Tensor is_dropped =
      ends.sub(probs).ge(enough).logical_and_(top_p.lt(1)).logical_or_(is_past_k);
  logits.masked_fill_(is_truncated, kExcludedLogit)
      .scatter_(1, tokens, values.masked_fill(is_dropped, kExcludedLogit));
  return tokens.to(at::kInt).masked_fill_(is_dropped.logical_or(is_truncated.logical_not()), -1);
}

at::Tensor with_forced(const at::Tensor& drawn, const at::Tensor& logits,
                       const at::Tensor& forced) {
  const at::Tensor logprobs =
      TokenDistribution(logits, at::ones({}, logits.options())).logprobs(forced.clamp_min(0));
  return drawn.where(forced.lt(0), at::cat({forced.to(at::kFloat), logprobs}, 1));
}

}  // namespace sluice
