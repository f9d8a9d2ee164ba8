#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/choice.h"
#include "kernels/rows.h"

// Row kernels (see rows.h) for softmax(logits / temperature) that need no second array of the
// logits' size. The logits are float32 whatever the model's dtype, because from 16 up, bfloat16 has
// steps of 0.125.
namespace sluice::kernels {

// Splits each token's logits into runs of `run_length`, of which the last may be shorter. Each
// kernel row is one run.
struct SoftmaxMass {
  static constexpr Kernel kKernel = Kernel::kSoftmax;

  Matrix logits;        // [tokens, vocabulary]
  Matrix temperatures;  // [tokens, 1], in float32.
  float* largest;       // The largest logit of each run.
  float* mass;          // The sum of exp((logit - largest) / temperature) over each run.
  int vocabulary;
  int run_length;
  int runs;

  [[nodiscard]] KERNEL_CODE int length_of(int run) const {
    return run + 1 < runs ? run_length : vocabulary - (run * run_length);
  }

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const int count = length_of(static_cast<int>(row % runs));
    const float* x = logits.row<float>(row / runs) + (row % runs * run_length);
    const float scale = 1 / *temperatures.row<float>(row / runs);
    const float found = threads.largest(count, [=](int i) { return x[i]; });
    const float top = found < -FLT_MAX ? -FLT_MAX : found;  // Every logit of the run may be -inf.
    threads.store(largest + row, top);
    threads.store(mass + row,
                  threads.sum(count, [=](int i) { return Threads::exp((x[i] - top) * scale); }));
  }
};

// One token's distribution, given SoftmaxMass's results with one run for each token.
template <class Threads>
struct Softmax {
  KERNEL_CODE Softmax(const SoftmaxMass& of, std::int64_t row)
      : logits(of.logits.row<float>(row)),
        scale(1 / *of.temperatures.row<float>(row)),
        top(of.largest[row]),
        share(1 / of.mass[row]),
        log_share(logf(share)) {}

  [[nodiscard]] KERNEL_CODE float shifted_logit(int i) const { return (logits[i] - top) * scale; }
  [[nodiscard]] KERNEL_CODE float prob(int i) const {
    return Threads::exp(shifted_logit(i)) * share;
  }
  [[nodiscard]] KERNEL_CODE float neg_logprob(int i) const { return -shifted_logit(i) - log_share; }

  const float* logits;
  float scale;
  float top;
  float share;
  float log_share;
};

struct SoftmaxEntropy {
  static constexpr Kernel kKernel = Kernel::kSoftmax;

  SoftmaxMass softmax;
  float* entropies;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const Softmax<Threads> p(softmax, row);
    threads.store(entropies + row, threads.sum(softmax.vocabulary, [=](int i) {
      return p.prob(i) * p.neg_logprob(i);
    }));
  }
};

// Writes the gradient with respect to each token's logits, in the compute dtype. `gradient` may be
// the logits' own memory.
struct SoftmaxBackward {
  static constexpr Kernel kKernel = Kernel::kSoftmax;

  SoftmaxMass softmax;
  Matrix gradient;
  const std::int64_t* targets;
  const float* grads;                    // The gradient with respect to each target's log-prob.
  const float* entropies = nullptr;      // Null unless the loss has an entropy term.
  const float* entropy_grads = nullptr;  // The gradient with respect to each entropy.

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const Softmax<Threads> p(softmax, row);
    auto* to = gradient.row<Value>(row);
    const float grad = grads[row] * p.scale;
    const int target = static_cast<int>(targets[row]);
    const auto of_logprob = [=](int i) { return ((i == target ? 1.0F : 0.0F) - p.prob(i)) * grad; };
    if (entropies == nullptr) return threads.fill(to, softmax.vocabulary, of_logprob);
    const float entropy = entropies[row];
    const float entropy_grad = entropy_grads[row] * p.scale;
    threads.fill(to, softmax.vocabulary, [=](int i) {
      return of_logprob(i) + (p.prob(i) * (p.neg_logprob(i) - entropy) * entropy_grad);
    });
  }
};

}  // namespace sluice::kernels
