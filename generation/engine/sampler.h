#pragma once

#include <ATen/core/Tensor.h>

// Samples next tokens from logits. The caller supplies the uniform random numbers, so the result
// does not depend on any global random state.
namespace sluice {

// Samples a token from softmax(logits / temperature) for each row of `logits` [rows, vocabulary].
// `uniforms` is [rows, 2] in float64, with uniform random numbers in [0, 1). A row with temperature
// 0 is decoded greedily and gets a log-prob of 0.
//
// The first number picks a block of 128 tokens, and the second picks a token within that block.
// With a single number, rounding errors would add up along the vocabulary, and the batch's shape
// would often change the token.
//
// Returns [rows, 2] in float32: the token id, which is exact in that type, and its log-prob. Where
// the logits are not finite, neither is the log-prob, but the id is still that of a token.
at::Tensor sample(const at::Tensor& logits, const at::Tensor& temperatures,
                  const at::Tensor& uniforms);

// Applies top-k and then top-p to each row of `logits`, in place. `limits` is [rows, 2] in float32,
// with the members of a Truncation. `width` is the most tokens that any row can keep.
//
// Returns the tokens that each row keeps, [rows, width] in int32, followed by -1. A row that is not
// truncated has only -1.
at::Tensor truncate(const at::Tensor& logits, const at::Tensor& temperatures,
                    const at::Tensor& limits, std::int64_t width);

// Returns what `sample` does, but with each token of `forced` [rows, 1] that is not -1 in place of
// the one in `drawn`. Its log-prob is for temperature 1.
at::Tensor with_forced(const at::Tensor& drawn, const at::Tensor& logits, const at::Tensor& forced);

}  // namespace sluice
