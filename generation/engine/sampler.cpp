#include "generation/engine/sampler.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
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

}  // namespace sluice
