#include "learner/loss/objective.h"

#include <ATen/TensorOperators.h>

namespace sluice {
namespace {

// A sequence-level ratio takes its gradient token by token. The sum equals GSPO's gradient, and
// each token can still have its own importance weight.
at::Tensor ratio_of(const TokenScores& scores) {
  if (!scores.sequence_log_ratio.defined()) return (scores.current - scores.old_logprobs).exp();
  return (scores.sequence_log_ratio + (scores.current - scores.current.detach())).exp();
}

}  // namespace

TokenLosses decoupled_objective(const TokenScores& scores, const Objective& objective) {
  TokenLosses result;
  const at::Tensor importance = (scores.old_logprobs - scores.rollout_logprobs).exp();
  result.dropped = importance > objective.max_importance;
  // The weight may be inf, so it is masked rather than multiplied by 0.
  const at::Tensor weight = importance.masked_fill(result.dropped, 0);

  const at::Tensor ratio = ratio_of(scores);
  const at::Tensor bounded = ratio.detach().clamp(1 - objective.clip_low, 1 + objective.clip_high);
  const at::Tensor cost = -scores.advantages;
  if (objective.ratio == Ratio::kTruncated) {
    result.clipped = bounded != ratio;
    result.loss = weight * cost * bounded * scores.current;
  } else {
    result.clipped = cost * bounded > cost * ratio;
    result.loss = weight * cost * bounded.where(result.clipped, ratio);
  }

  if (scores.reference.defined()) {
    const at::Tensor drift = scores.current - scores.reference;
    result.kl = (-drift).expm1() + drift;
    result.loss = result.loss + objective.kl_coef * result.kl;
  }
  if (scores.entropies.defined())
    result.loss = result.loss - objective.entropy_coef * scores.entropies;
  return result;
}

}  // namespace sluice
