#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/softmax.h"

namespace sluice {

// A token that top-k or top-p leaves out gets this logit. Unlike -inf, it adds 0 to an entropy.
inline constexpr float kExcludedLogit = -1e30F;

// The largest logit and the softmax's mass in each run of `run_length` consecutive token ids, or in
// the whole vocabulary if that is 0. `kernel` points into all four tensors.
struct RunMasses {
  // `all_logits` is [tokens, vocabulary], and `divisors` is [tokens, 1] or one value for all.
  RunMasses(at::Tensor all_logits, const at::Tensor& divisors, std::int64_t run_length);

  at::Tensor logits;
  at::Tensor temperatures;
  at::Tensor largest;  // [tokens, runs]
  at::Tensor mass;
  kernels::SoftmaxMass kernel{};
};

// The distribution of the next token, softmax(logits / temperature), which generator and learner
// share. It holds the logits and no other tensor of their size. The logits and the results are
// float32.
class TokenDistribution {
 public:
  // The arguments are those of RunMasses.
  TokenDistribution(at::Tensor logits, const at::Tensor& temperatures, std::int64_t run_length = 0);

  // Returns the log-probs of `tokens` [tokens, n], which are NaN where the logits are not finite.
  [[nodiscard]] at::Tensor logprobs(const at::Tensor& tokens) const;
  [[nodiscard]] at::Tensor block_probs() const { return shares_.div(total_); }  // [tokens, runs]

  // The remaining methods need the vocabulary in one run, and work on one value for each token.
  at::Tensor entropies();
  // Returns the gradient with respect to the logits, in `type`. `grads` is the gradient of the
  // log-probs of `targets`, and `entropy_grads` is required if `entropies` was called. A float32
  // result overwrites the logits.
  at::Tensor backward(at::ScalarType type, const at::Tensor& targets, const at::Tensor& grads,
                      const at::Tensor& entropy_grads = {}) &&;

 private:
  RunMasses runs_;
  at::Tensor largest_;
  // Each run's unnormalized probability, relative to the token's largest logit.
  at::Tensor shares_;
  at::Tensor total_;
  at::Tensor entropies_;
};

}  // namespace sluice
