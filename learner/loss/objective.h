#pragma once

#include <ATen/core/Tensor.h>

#include "learner/loss/objective_options.h"

namespace sluice {

// Each is [tokens], in float32.
struct TokenScores {
  at::Tensor current{};           // Log-probs under the weights being trained. It has a gradient.
  at::Tensor old_logprobs{};      // Under the weights at the start of the step.
  at::Tensor rollout_logprobs{};  // Under the weights that drew the token.
  at::Tensor reference{};         // Under the starting model; undefined without a KL term.
  at::Tensor advantages{};
  at::Tensor entropies{};  // Undefined without a bonus. It has a gradient too.
  // The mean of `current - old_logprobs` over the token's sample. Undefined unless the ratio is
  // that.
  at::Tensor sequence_drift{};
};

struct TokenLosses {
  at::Tensor loss;
  at::Tensor kl;       // Undefined without a KL term.
  at::Tensor dropped;  // True where the importance weight is over the cap.
  at::Tensor clipped;  // True where clipping changed the loss.
};

// PPO's clipped objective about the proximal policy, weighted by how much likelier that policy
// finds each token than the sampler did. The caller weighs and averages the tokens.
TokenLosses decoupled_objective(const TokenScores& scores, const Objective& objective);

}  // namespace sluice
