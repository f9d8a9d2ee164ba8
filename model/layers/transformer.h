#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "model/ops/attend.h"
#include "model/spec/architecture.h"
#include "model/tensors/params.h"

// The one definition of the policy, for generator and learner. Activations are [tokens, hidden].
// The two differ only in where keys and values are kept, which is the `Attend` that they pass.
namespace sluice {

// Rotary position embedding for one batch.
class RotaryEmbedding {
 public:
  RotaryEmbedding(const Architecture& model, const std::vector<std::int64_t>& positions,
                  at::Device device);
  at::Tensor operator()(const at::Tensor& heads) const;  // [tokens, heads, head_dim]

 private:
  at::Tensor cos_;
  at::Tensor sin_;
};

// Going backward, the matrices' gradients are added to `sums`. Autograd has those of the vectors.
// `rows` names the tokens whose results are wanted, and is undefined if all are. Of most of a
// prompt, the last layer need give only keys and values.
at::Tensor run_layer(const Architecture& model, const LayerWeights& weights,
                     const RotaryEmbedding& rope, const Attend& attend, const at::Tensor& input,
                     const at::Tensor& rows, const LayerWeights& sums = {});

at::Tensor rms_norm(const Architecture& model, const at::Tensor& input, const at::Tensor& weight);

// [tokens, vocabulary] in float32 and without a gradient, from hidden states after the final norm.
at::Tensor logits_of(const at::Tensor& normed, const Weights& weights);

}  // namespace sluice
