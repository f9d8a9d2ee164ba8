#include "model/layers/transformer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/pow.h>

#include <numbers>

#include "model/ops/functional.h"
#include "model/ops/matmul.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// In float32 as in transformers: at long positions the rounding is part of the model.
at::Tensor inverse_frequencies(const Architecture& model) {
  const at::Tensor exponents = at::arange(0, model.head_dim, 2, at::kFloat).div(model.head_dim);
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
  auto parts = ops::linear(input, {adapter.lora_a, {}, sums.lora_a})
                   .mul(adapter.scale)
                   .chunk(std::ssize(adapter.lora_b), 1);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = ops::linear(
        parts[i], {adapter.lora_b[i], {}, sums.lora_b.empty() ? at::Tensor() : sums.lora_b[i]});
  }
  return parts.size() == 1 ? parts[0] : at::cat(parts, 1);
}

}  // namespace

RotaryEmbedding::RotaryEmbedding(const Architecture& model,
                                 const std::vector<std::int64_t>& positions, at::Device device) {
  const at::Tensor angles = to_tensor(positions, device).to(at::kFloat).unsqueeze(1) *
                            send_to(device, inverse_frequencies(model));
  cos_ = angles.cos();
  sin_ = angles.sin();
}

at::Tensor RotaryEmbedding::operator()(const at::Tensor& heads) const {
  return ops::rotate(heads, cos_, sin_);
}

at::Tensor rms_norm(const Architecture& model, const at::Tensor& input, const at::Tensor& weight) {
  return ops::rms_norm(input, weight, model.norm_epsilon);
}

at::Tensor run_layer(const Architecture& model, const LayerWeights& weights,
                     const RotaryEmbedding& rope, const Attend& attend, const at::Tensor& input,
                     const at::Tensor& rows, const LayerWeights& sums) {
  const LayerWeights& w = weights;
  const auto through = [&](LayerPart matrix, LayerPart bias, const at::Tensor& x) {
    const at::Tensor y = ops::linear(x, {w[matrix], w[bias], sums[matrix]});
    return w.adapters[matrix].lora_b.empty()
               ? y
               : y + through_adapter(x, w.adapters[matrix], sums.adapters[matrix]);
  };
  const auto qkv = through(kQkv, kQkvBias, rms_norm(model, input, w[kAttentionNorm]))
                       .unflatten(1, {-1, model.head_dim})
                       .split_with_sizes({model.heads, model.kv_heads, model.kv_heads}, 1);
  const at::Tensor queries = model.qk_norm ? rms_norm(model, qkv[0], w[kQueryNorm]) : qkv[0];
  const at::Tensor keys = model.qk_norm ? rms_norm(model, qkv[1], w[kKeyNorm]) : qkv[1];
  const at::Tensor attended = attend(rope(queries), rope(keys), qkv[2]).flatten(1);
  const auto wanted = [&](const at::Tensor& all) {
    return rows.defined() ? all.index_select(0, rows) : all;
  };
  if (rows.defined() && rows.numel() == 0) return wanted(input);
  const at::Tensor x = wanted(input) + through(kOutput, kOutputBias, wanted(attended));

  const at::Tensor gate_up = through(kGateUp, kGateUpBias, rms_norm(model, x, w[kMlpNorm]));
  return x + through(kDown, kDownBias, ops::swiglu(gate_up));
}

at::Tensor logits_of(const at::Tensor& normed, const Weights& weights) {
  return ops::matmul_float32(normed, weights.head.t());
}

}  // namespace sluice
