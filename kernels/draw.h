#pragma once

#include "kernels/softmax.h"

namespace sluice::kernels {

// The row kernel (see rows.h) that samples a token for each row of logits, given SoftmaxMass's
// results. generation/engine/sampler.h describes the method, and has the plain twin.
struct Draw {
  static constexpr Kernel kKernel = Kernel::kSampling;

  SoftmaxMass softmax;     // A greedy row has the temperature 1 here.
  Matrix temperatures;     // [rows, 1], in float32. A greedy row has 0.
  const double* uniforms;  // [rows, 2]
  Matrix output;           // [rows, 2], in float32: the token and its log-prob.

  // Returns the first index at which the running sum of `mass` passes `target`. If rounding keeps
  // it from doing so, that is the last index with any mass.
  template <class Mass>
  KERNEL_CODE static int pick(int count, Mass mass, double target) {
    int picked = 0;
    double sum = 0;
    for (int i = 0; i < count && sum <= target; ++i) {
      const float next = mass(i);
      if (next > 0) picked = i;
      sum += next;
    }
    return picked;
  }

  KERNEL_CODE static int find(const float* values, int count, float wanted) {
    int i = 0;
    while (i + 1 < count && values[i] != wanted) ++i;
    return i;
  }

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const int runs = softmax.runs;
    const float* logits = softmax.logits.row<float>(row);
    const float* largest = softmax.largest + (row * runs);
    const float* mass = softmax.mass + (row * runs);
    const float scale = 1 / *softmax.temperatures.row<float>(row);
    const float top = threads.largest(runs, [=](int i) { return largest[i]; });
    const auto share = [=](int i) { return Threads::exp((largest[i] - top) * scale) * mass[i]; };
    const float total = threads.sum(runs, share);
    const bool is_greedy = *temperatures.row<float>(row) == 0;

    auto* result = output.row<float>(row);
    threads.fill(result, 1, [&](int /*i*/) {
      const double* uniform = uniforms + (2 * row);
      const int run = is_greedy ? find(largest, runs, top) : pick(runs, share, uniform[0] * total);
      const int start = run * softmax.run_length;
      const int count = softmax.length_of(run);
      const auto term = [&](int i) {
        return Threads::exp((logits[start + i] - largest[run]) * scale);
      };
      return static_cast<float>(start + (is_greedy ? find(logits + start, count, top)
                                                   : pick(count, term, uniform[1] * mass[run])));
    });
    // A greedy row's log-prob is multiplied by 0, so that a NaN stays visible.
    threads.fill(result + 1, 1, [&](int /*i*/) {
      const float logit = logits[static_cast<int>(result[0])];
      return (((logit - top) * scale) - logf(total)) * (is_greedy ? 0.0F : 1.0F);
    });
  }
};

}  // namespace sluice::kernels
