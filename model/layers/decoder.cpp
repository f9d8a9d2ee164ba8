#include "model/layers/decoder.h"

#include <ATen/TensorOperators.h>

#include "model/layers/attention.h"
#include "model/layers/mlp.h"
#include "model/ops/functional.h"
#include "model/ops/matmul.h"
#include "model/tensors/tensors.h"

namespace sluice {

DecoderPass::DecoderPass(const ModelSpec& model, const ParamStore& params, const TokenBatch& batch,
                         const std::vector<std::int64_t>& rows, at::Device device)
    : model_(model),
      params_(params),
      tokens_(to_tensor(batch.tokens, device)),
      rows_(to_tensor(rows, device)),
      rope_(model.attention(), batch.positions, device) {}

at::Tensor DecoderPass::forward() {
  at::Tensor hidden = params_.gather_embedding().index_select(0, tokens_);
  for (int layer = 0; layer < model_.layer_count(); ++layer) hidden = run_layer(layer, hidden);
  return hidden;
}

at::Tensor DecoderPass::run_layer(int layer, const at::Tensor& input) {
  return apply_layer(layer, params_.gather_layer(layer), input);
}

at::Tensor DecoderPass::apply_layer(int layer, const LayerWeights& weights, const at::Tensor& input,
                                    const LayerWeights& grads) {
  const LayerSpec& spec = model_.layers[layer];
  const ForwardContext context{
      rope_, [&](const auto& q, const auto& k, const auto& v) { return attend(layer, q, k, v); },
      layer + 1 == model_.layer_count() ? rows_ : at::Tensor()};
  const Sublayer mixer{weights.mixer(), grads.mixer(), spec.norm};
  const Sublayer ffn{weights.ffn(), grads.ffn(), spec.norm};

  at::Tensor x =
      std::visit([&](const auto& kind) { return mix(kind, mixer, input, context); }, spec.mixer);
  if (context.wants_nothing()) return x;
  x = context.wanted(input) + x;
  return x + std::visit([&](const auto& kind) { return feed_forward(kind, ffn, x); }, spec.ffn);
}

at::Tensor final_norm(const ModelSpec& model, const at::Tensor& hidden, const at::Tensor& weight) {
  return ops::rms_norm(hidden, weight, model.final_norm.epsilon);
}

at::Tensor logits_of(const at::Tensor& normed, const HeadWeights& head) {
  return ops::matmul_float32(normed, head.matrix.t());
}

}  // namespace sluice
