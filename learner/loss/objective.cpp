#include "learner/loss/objective.h"

#include <ATen/TensorOperators.h>

namespace sluice {
namespace {

// A sequence's ratio takes its gradient token by token. That adds up to GSPO's own, and lets each
// token have its importance weight.
at::Tensor ratio_of(const TokenScores& scores) {
  if (!scores.sequence_drift.defined()) return (scores.current - scores.old_logprobs).exp();
  return (scores.sequence_drift + (scores.current - scores.current.detach())).exp();
}

}  // namespace

TokenLosses decoupled_objective(const TokenScores& scores, const Objective& objective) {
  TokenLosses result;
  const at::Tensor importance = (scores.old_logprobs - scores.rollout_logprobs).exp();
  result.dropped = importance > objective.max_importance;
  const at::Tensor weight =
      importance.masked_fill(result.dropped, 0);  // Not a product: it may be inf.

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
