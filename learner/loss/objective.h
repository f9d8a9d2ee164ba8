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
  at::Tensor teacher_kl{};  // Undefined without a teacher. It requires a gradient too.
};

struct TokenLosses {
  at::Tensor loss;
  at::Tensor kl;  // Undefined without a KL term.
  // These two are defined only for a policy gradient.
  at::Tensor dropped;  // True where the importance weight is over the cap.
  at::Tensor clipped;  // True where clipping changed the loss.
};

// Computes each token's loss, which the caller weights and averages. A policy gradient is decoupled
// PPO: the clipped objective around the old policy, times the importance weight exp(old_logprobs -
// rollout_logprobs).
TokenLosses token_losses(const TokenScores& scores, const Objective& objective);

struct TeacherKl {
  at::Tensor kl;      // [tokens]
  at::Tensor slopes;  // [tokens, vocabulary]: the derivative of `kl` by the student's logits.
};
// Computes KL(p || q) over the vocabulary, where p is the student's softmax(logits / temperature),
// and q is the teacher's. Its derivative is p * (log p - log q - KL) / temperature. The teacher's
// logits are overwritten.
TeacherKl reverse_kl(const at::Tensor& logits, at::Tensor teacher_logits, double temperature);

}  // namespace sluice
