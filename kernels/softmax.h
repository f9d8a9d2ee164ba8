#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/rows.h"

// The policy, softmax(logits / temperature), without a second array of the logits' size.
namespace sluice::kernels {

// Its rows are each token's runs of `run_length` logits in turn; a token's last may be shorter.
struct SoftmaxMass {
  Matrix logits;        // [tokens, vocabulary]
  Matrix temperatures;  // [tokens, 1], in float32.
  float* largest;       // For each run: its largest logit,
  float* mass;          // and the sum of exp((logit - largest) / temperature).
  int vocabulary;
  int run_length;
  int runs;

  template <class Value, class Team>
  KERNEL_CODE void run(std::int64_t row, const Team& team) const {
    const int start = static_cast<int>(row % runs) * run_length;
    const int count = vocabulary - start < run_length ? vocabulary - start : run_length;
    const Value* x = logits.row<Value>(row / runs) + start;
    const float scale = 1 / *temperatures.row<float>(row / runs);
    const float found = team.largest(count, [=](int i) { return float{x[i]}; });
    const float top = found < -FLT_MAX ? -FLT_MAX : found;  // All may be impossible.
    team.store(largest + row, top);
    team.store(mass + row,
               team.sum(count, [=](int i) { return Team::exp((float{x[i]} - top) * scale); }));
  }
};

// Replaces each token's logits with the gradient at them: (one-hot - softmax) * slope /
// temperature.
struct SoftmaxBackward {
  SoftmaxMass softmax;  // With one run for each token.
  const std::int64_t* targets;
  const float* slopes;  // The gradient at each target's log-prob.

  template <class Value, class Team>
  KERNEL_CODE void run(std::int64_t row, const Team& team) const {
    auto* x = softmax.logits.row<Value>(row);
    const float scale = 1 / *softmax.temperatures.row<float>(row);
    const float top = softmax.largest[row];
    const float share = 1 / softmax.mass[row];
    const float slope = slopes[row] * scale;
    const int target = static_cast<int>(targets[row]);
    team.fill(x, softmax.vocabulary, [=](int i) {
      return ((i == target ? 1.0F : 0.0F) - (Team::exp((float{x[i]} - top) * scale) * share)) *
             slope;
    });
  }
};

}  // namespace sluice::kernels
