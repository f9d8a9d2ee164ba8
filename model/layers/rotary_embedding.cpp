#include "model/layers/rotary_embedding.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

#include <numbers>

#include "model/ops/functional.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// The frequencies are float32 as in transformers, since at long positions the rounding is part of
// the model.
at::Tensor inverse_frequencies(const AttentionSpec& attention) {
  const at::Tensor exponents =
      at::arange(0, attention.head_dim, 2, at::kFloat).div(attention.head_dim);
  at::Tensor plain = at::pow(attention.rope.theta, exponents).reciprocal();
  if (!attention.rope.scaling) return plain;
  // Llama 3 lowers the frequencies that turn few times within the original context, keeps the
  // frequencies that turn many times, and interpolates between the two.
  const auto& [factor, few, many, original_context] = *attention.rope.scaling;
  const at::Tensor turns = plain.mul(original_context / (2 * std::numbers::pi));
  return plain.div(factor).lerp(plain, turns.sub(few).div(many - few).clamp(0, 1));
}

}  // namespace

RotaryEmbedding::RotaryEmbedding(const AttentionSpec& attention,
                                 const std::vector<std::int64_t>& positions, at::Device device) {
  const at::Tensor angles = to_tensor(positions, device).to(at::kFloat).unsqueeze(1) *
                            send_to(device, inverse_frequencies(attention));
  cos_ = angles.cos();
  sin_ = angles.sin();
}

at::Tensor RotaryEmbedding::operator()(const at::Tensor& heads) const {
  return ops::rotate(heads, cos_, sin_);
}

}  // namespace sluice
