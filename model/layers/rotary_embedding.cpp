#include "model/layers/rotary_embedding.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

#include <algorithm>

#include "model/ops/functional.h"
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

RotaryEmbeddings::RotaryEmbeddings(const ModelSpec& model,
                                   const std::vector<std::int64_t>& positions, at::Device device) {
  const at::Tensor column = to_tensor(positions, device).to(at::kFloat).unsqueeze(1);
  for (const LayerSpec& layer : model.layers) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    if (attention == nullptr || !attention->rope) continue;
    const RopeSpec& rope = *attention->rope;
    if (std::ranges::count(tables_, rope, &Tables::rope) > 0) continue;
    const at::Tensor angles = column * send_to(device, inverse_frequencies(rope));
    const Tables& tables = tables_.emplace_back(Tables{rope, angles.cos(), angles.sin()});
    if (rope.amplitude == 1) continue;
    tables.cos.mul_(rope.amplitude);
    tables.sin.mul_(rope.amplitude);
  }
}

at::Tensor RotaryEmbeddings::operator()(const RopeSpec& rope, const at::Tensor& heads) const {
  const Tables& tables = *std::ranges::find(tables_, rope, &Tables::rope);
  return ops::rotate(heads, tables.cos, tables.sin);
}

}  // namespace sluice
