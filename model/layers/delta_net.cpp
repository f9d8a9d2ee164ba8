#include "model/layers/delta_net.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "model/ops/determinism.h"
#include "model/ops/functional.h"

namespace sluice {

at::Tensor mix(const DeltaNetSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context) {
  using enum DeltaNetSpec::Param;
  const auto in_float = [&](DeltaNetSpec::Param param) {
    return params.weights[param].weight.to(at::kFloat);
  };
  // The parts are the queries, keys and values, the output's gate, and two numbers for each head.
  const Tensors parts =
      params.linear(kInput, input)
          .split_with_sizes(
              {spec.channels(), spec.value_size(), spec.value_heads, spec.value_heads}, 1);
  const at::Tensor step = ops::softplus(parts[3].to(at::kFloat) + in_float(kStepBias));
  const at::Tensor recalled =
      context.recur({.qkv = parts[0],
                     .conv_weight = in_float(kConv).squeeze(1).t().contiguous(),
                     .log_decay = -in_float(kLogDecayRate).exp() * step,
                     .beta = ops::sigmoid(parts[2].to(at::kFloat))});
  if (context.wants_nothing()) return {};

  // Unlike the layer's other norms, this one is never zero-centred.
  const at::Tensor normed =
      ops::rms_norm(context.wanted(recalled).unflatten(1, {-1, spec.value_dim}),
                    params.weights[kOutputNorm].weight, {params.norm.epsilon});
  return params.linear(kOutput,
                       ops::swiglu(at::cat({context.wanted(parts[1]), normed.flatten(1)}, 1)));
}

}  // namespace sluice
