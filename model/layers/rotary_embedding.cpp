#include "model/layers/rotary_embedding.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

#include <algorithm>

#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// The frequencies are float32 as in transformers, since at long positions the rounding is part of
// the model.
at::Tensor inverse_frequencies(const RopeSpec& rope) {
  const at::Tensor exponents = at::arange(0, rope.dims, 2, at::kFloat).div(rope.dims);
  const at::Tensor plain = at::pow(rope.theta, exponents).reciprocal();
  return rope.divisors.empty() ? plain : plain / to_tensor(rope.divisors, at::kCPU);
}

}  // namespace

RopeFrequencies::RopeFrequencies(const ModelSpec& model, at::Device device) {
  for (const LayerSpec& layer : model.layers) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    if (attention == nullptr || !attention->rope) continue;
    if (std::ranges::count(ropes, *attention->rope) > 0) continue;
    inverse.push_back(send_to(device, inverse_frequencies(ropes.emplace_back(*attention->rope))));
  }
}

RotaryEmbeddings::RotaryEmbeddings(const RopeFrequencies& frequencies,
                                   const at::Tensor& positions) {
  const at::Tensor column = positions.to(at::kFloat).unsqueeze(1);
  for (std::size_t i = 0; i < frequencies.ropes.size(); ++i) {
    const RopeSpec& rope = frequencies.ropes[i];
    const at::Tensor angles = column * frequencies.inverse[i];
    const Tables& tables = tables_.emplace_back(Tables{rope, angles.cos(), angles.sin()});
    if (rope.amplitude == 1) continue;
    tables.cos.mul_(rope.amplitude);
    tables.sin.mul_(rope.amplitude);
  }
}

const RotaryEmbeddings::Tables& RotaryEmbeddings::of(const RopeSpec& rope) const {
  return *std::ranges::find(tables_, rope, &Tables::rope);
}

}  // namespace sluice
