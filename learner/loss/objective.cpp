#include "learner/loss/objective.h"

#include <ATen/TensorOperators.h>

#include <utility>

namespace sluice {
namespace {

// A sequence-level ratio takes its gradient token by token. The sum equals GSPO's gradient, and
// each token can still have its own importance weight.
at::Tensor ratio_of(const TokenScores& scores) {
  if (!scores.sequence_log_ratio.defined()) return (scores.current - scores.old_logprobs).exp();
  return (scores.sequence_log_ratio + (scores.current - scores.current.detach())).exp();
}

TokenLosses decoupled_ppo(const TokenScores& scores, const Objective& objective) {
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
  return result;
}

}  // namespace

TokenLosses token_losses(const TokenScores& scores, const Objective& objective) {
  TokenLosses result;
  if (objective.loss == Loss::kPolicyGradient) {
    result = decoupled_ppo(scores, objective);
  } else {
    result.loss = scores.current * (objective.loss == Loss::kCrossEntropy ? -1 : 0);
  }
  if (scores.teacher_kl.defined())
    result.loss = result.loss + objective.teacher_coef.value_or(0) * scores.teacher_kl;
  if (scores.reference.defined()) {
    const at::Tensor drift = scores.current - scores.reference;
    result.kl = (-drift).expm1() + drift;
    result.loss = result.loss + objective.kl_coef * result.kl;
  }
  if (scores.entropies.defined())
    result.loss = result.loss - objective.entropy_coef * scores.entropies;
  return result;
}

TeacherKl reverse_kl(const at::Tensor& logits, at::Tensor teacher_logits, double temperature) {
  const at::Tensor log_ratios =
      std::exchange(teacher_logits, {}).div_(temperature).log_softmax(1).neg_();
  const at::Tensor log_p = logits.div(temperature).log_softmax(1);
  log_ratios.add_(log_p);
  const at::Tensor& p = log_p.exp_();
  const at::Tensor& terms = log_ratios.mul_(p);
  const at::Tensor kl = terms.sum(1);
  return {kl, terms.addcmul_(p, kl.unsqueeze(1), -1).div_(temperature)};
}

}  // namespace sluice
