#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/softmax.h"

namespace sluice {

// The distribution of the next token, softmax(logits / temperature), for generator and learner. It
// holds the logits and nothing else of their size. The logits and the results are float32.
class TokenDistribution {
 public:
  // logits: [tokens, vocabulary]. temperatures: [tokens, 1], or one value for all. The vocabulary
  // is weighed in runs of `run_length`, or else as one.
  TokenDistribution(at::Tensor logits, const at::Tensor& temperatures, std::int64_t run_length = 0);

  // Of `tokens`, [tokens, n]. NaN where the logits are not finite.
  [[nodiscard]] at::Tensor logprobs(const at::Tensor& tokens) const;
  [[nodiscard]] at::Tensor run_chances() const { return shares_.div(total_); }  // [tokens, runs]

  // The rest need the vocabulary in one run, and take and give one value for each token.
  at::Tensor entropies();
  // Returns the gradient at the logits in `type`, given the `grads` at the log-probs of `targets`,
  // and those at the entropies if they were taken. In float32 it takes the logits' place.
  at::Tensor backward(at::ScalarType type, const at::Tensor& targets, const at::Tensor& grads,
                      const at::Tensor& entropy_grads = {}) &&;

 private:
  at::Tensor logits_;
  at::Tensor temperatures_;
  at::Tensor run_largest_;
  at::Tensor run_mass_;
  kernels::SoftmaxMass kernel_{};
  at::Tensor largest_;
  at::Tensor shares_;  // Each run's mass, on one scale.
  at::Tensor total_;
  at::Tensor entropies_;
};

}  // namespace sluice
