#include "model/layers/transformer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/pow.h>

#include <numbers>

#include "model/ops/products.h"
#include "model/ops/steps.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// In float32 as in transformers: at long positions the rounding is part of the model.
at::Tensor rotation_frequencies(const Architecture& model) {
  const at::Tensor exponents = at::arange(0, model.head_size, 2, at::kFloat).div(model.head_size);
  at::Tensor plain = at::pow(model.rope_theta, exponents).reciprocal();
  if (!model.rope_scaling) return plain;
  // Llama 3 slows the waves that turn few times within the original context, keeps those that turn
  // many times, and blends between.
  const auto& [factor, few, many, original_context] = *model.rope_scaling;
  const at::Tensor turns = plain.mul(original_context / (2 * std::numbers::pi));
  return plain.div(factor).lerp(plain, turns.sub(few).div(many - few).clamp(0, 1));
}

// It is never merged into the matrix, where bfloat16 would round it away.
at::Tensor through_adapter(const at::Tensor& input, const Adapter<at::Tensor>& adapter,
                           const Adapter<at::Tensor>& sums) {
  auto parts = project(input, {adapter.down, {}, sums.down})
                   .mul(adapter.scale)
                   .chunk(std::ssize(adapter.ups), 1);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] =
        project(parts[i], {adapter.ups[i], {}, sums.ups.empty() ? at::Tensor() : sums.ups[i]});
  }
  return parts.size() == 1 ? parts[0] : at::cat(parts, 1);
}

}  // namespace

Rotation::Rotation(const Architecture& model, const std::vector<std::int64_t>& positions,
                   at::Device device) {
  const at::Tensor angles = to_tensor(positions, device).to(at::kFloat).unsqueeze(1) *
                            send_to(device, rotation_frequencies(model));
  cos_ = angles.cos();
  sin_ = angles.sin();
}

at::Tensor Rotation::operator()(const at::Tensor& heads) const { return rotate(heads, cos_, sin_); }

at::Tensor rms_norm(const Architecture& model, const at::Tensor& input, const at::Tensor& weight) {
  return rms_norm(input, weight, model.norm_epsilon);
}

at::Tensor run_layer(const Architecture& model, const LayerWeights& weights,
                     const Rotation& rotation, const Attend& attend, const at::Tensor& input,
                     const at::Tensor& rows, const LayerWeights& sums) {
  const LayerWeights& w = weights;
  const auto through = [&](LayerPart matrix, LayerPart bias, const at::Tensor& x) {
    const at::Tensor y = project(x, {w[matrix], w[bias], sums[matrix]});
    return w.adapters[matrix].ups.empty()
               ? y
               : y + through_adapter(x, w.adapters[matrix], sums.adapters[matrix]);
  };
  const auto qkv = through(kQkv, kQkvBias, rms_norm(model, input, w[kAttentionNorm]))
                       .unflatten(1, {-1, model.head_size})
                       .split_with_sizes({model.heads, model.kv_heads, model.kv_heads}, 1);
  const at::Tensor queries = model.head_norms ? rms_norm(model, qkv[0], w[kQueryNorm]) : qkv[0];
  const at::Tensor keys = model.head_norms ? rms_norm(model, qkv[1], w[kKeyNorm]) : qkv[1];
  const at::Tensor attended = attend(rotation(queries), rotation(keys), qkv[2]).flatten(1);
  const auto wanted = [&](const at::Tensor& all) {
    return rows.defined() ? all.index_select(0, rows) : all;
  };
  if (rows.defined() && rows.numel() == 0) return wanted(input);
  const at::Tensor x = wanted(input) + through(kOutput, kOutputBias, wanted(attended));

  const at::Tensor gate_up = through(kGateUp, kGateUpBias, rms_norm(model, x, w[kMlpNorm]));
  return x + through(kDown, kDownBias, swiglu(gate_up));
}

at::Tensor logits_of(const at::Tensor& normed, const Weights& weights) {
  return float_product_of(normed, weights.head.t());
}

}  // namespace sluice
