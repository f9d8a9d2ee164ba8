#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/softmax.h"
#include "model/architecture.h"

namespace sluice {

// The distribution of the next token, softmax(logits / temperature), for generator and learner. It
// holds the logits in their own type and nothing else of their size. Its results are float32.
class Policy {
 public:
  // logits: [tokens, vocabulary]. temperatures: [tokens, 1], or one value for all. The vocabulary
  // is weighed in runs of `run_length`, or else as one.
  Policy(at::Tensor logits, const at::Tensor& temperatures, std::int64_t run_length = 0);

  // Of `tokens`, [tokens, n]. NaN where the logits are not finite.
  [[nodiscard]] at::Tensor logprobs(const at::Tensor& tokens) const;
  [[nodiscard]] at::Tensor run_chances() const { return shares_.div(total_); }  // [tokens, runs]

  // The rest need the vocabulary in one run, and take and give one value for each token.
  at::Tensor entropies();
  // Turns the logits into the gradient at them, given the `slopes` at the log-probs of `targets`,
  // and those at the entropies if they were taken.
  at::Tensor backward(const at::Tensor& targets, const at::Tensor& slopes,
                      const at::Tensor& entropy_slopes = {}) &&;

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

// How many tokens' logits to hold at once.
std::int64_t logit_chunk(const Architecture& model, at::Device device);

}  // namespace sluice
