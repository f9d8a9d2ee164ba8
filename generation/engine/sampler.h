#pragma once

#include <ATen/core/Tensor.h>

namespace sluice {

struct Sampled {
  at::Tensor tokens;    // [rows]
  at::Tensor logprobs;  // [rows]; NaN where the logits were not finite.
};

// Draws a token from the softmax of each row of `logits` [rows, vocabulary], as TokenDistribution
// has it. `uniforms` is [rows, 2], uniform in [0, 1), in float64.
//
// The first die picks a run of tokens and the second a token within it. With one die, rounding
// errors would add up along the vocabulary, and the batch's shape would often change the token.
Sampled sample(const at::Tensor& logits, const at::Tensor& temperatures,
               const at::Tensor& uniforms);

// The same, but a temperature may be 0. That takes the likeliest token, at a log-prob of 0.
Sampled sample_or_take_likeliest(const at::Tensor& logits, const at::Tensor& temperatures,
                                 const at::Tensor& uniforms);

}  // namespace sluice
