#pragma once

#include <ATen/core/Tensor.h>

#include "learner/loss/objective_options.h"

namespace sluice {

// The per-token inputs of the policy loss. Each tensor is [tokens], in float32.
struct TokenScores {
  at::Tensor current{};       // Log-probs under the weights being trained. They require a gradient.
  at::Tensor old_logprobs{};  // Log-probs under the weights at the start of the step.
  at::Tensor rollout_logprobs{};  // Log-probs under the weights that sampled the token.
  at::Tensor reference{};  // Log-probs under the starting model; undefined without a KL term.
  at::Tensor advantages{};
  at::Tensor entropies{};  // Undefined without an entropy bonus. They require a gradient too.
  // The mean of `current - old_logprobs` over the token's sample. It is defined only for a
  // sequence-level ratio, as in GSPO.
  at::Tensor sequence_log_ratio{};
};

struct TokenLosses {
  at::Tensor loss;
  at::Tensor kl;       // Undefined without a KL term.
  at::Tensor dropped;  // True where the importance weight is over the cap.
  at::Tensor clipped;  // True where clipping changed the loss.
};

// Computes decoupled PPO: the clipped objective around the old policy, times the importance weight
// exp(old_logprobs - rollout_logprobs). The caller weights and averages the tokens' losses.
TokenLosses decoupled_objective(const TokenScores& scores, const Objective& objective);

}  // namespace sluice
