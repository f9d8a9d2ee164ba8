#pragma once

#include <ATen/core/Tensor.h>

// Samples next tokens from logits. The caller supplies the uniform random numbers, so the result
// does not depend on any global random state.
namespace sluice {

struct Sampled {
  at::Tensor tokens;    // [rows]
  at::Tensor logprobs;  // [rows]; NaN where the logits were not finite.
};

// Samples a token from softmax(logits / temperature) for each row of `logits` [rows, vocabulary].
// `uniforms` is [rows, 2] in float64, with uniform random numbers in [0, 1).
//
// The first number picks a block of 128 tokens, and the second picks a token within that block.
// With a single number, rounding errors would add up along the vocabulary, and the batch's shape
// would often change the token.
Sampled sample(const at::Tensor& logits, const at::Tensor& temperatures,
               const at::Tensor& uniforms);

// Works like `sample`, but a row with temperature 0 is decoded greedily and gets a log-prob of 0.
Sampled sample_or_take_likeliest(const at::Tensor& logits, const at::Tensor& temperatures,
                                 const at::Tensor& uniforms);

}  // namespace sluice
