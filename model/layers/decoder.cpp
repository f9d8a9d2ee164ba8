#include "model/layers/decoder.h"

#include <ATen/TensorOperators.h>

#include "model/layers/attention.h"
#include "model/layers/delta_net.h"
#include "model/layers/mlp.h"
#include "model/layers/moe.h"
#include "model/ops/determinism.h"
#include "model/ops/functional.h"
#include "model/ops/matmul.h"
#include "model/tensors/tensors.h"

namespace sluice {

DecoderInputs DecoderInputs::upload(const ModelSpec& model, const TokenBatch& batch,
                                    const std::vector<std::int64_t>& rows, at::Device device) {
  return {to_tensor(batch.tokens, device),
          to_tensor(rows, device),
          {RopeFrequencies(model, device), to_tensor(batch.positions, device)}};
}

DecoderPass::DecoderPass(const ModelSpec& model, const ParamStore& params, DecoderInputs inputs,
                         const TensorParallelRank& rank)
    : model_(model),
      params_(params),
      tokens_(std::move(inputs.tokens)),
      rows_(std::move(inputs.rows)),
      rope_(std::move(inputs.rope)),
      rank_(rank) {}

at::Tensor DecoderPass::forward() {
  at::Tensor hidden = scale_embeddings(params_.gather_embedding().index_select(0, tokens_));
  params_.prefetch_layer(0);
  for (int layer = 0; layer < model_.layer_count(); ++layer) {
    if (layer + 1 < model_.layer_count()) params_.prefetch_layer(layer + 1);
    hidden = run_layer(layer, hidden);
  }
  return hidden;
}

at::Tensor DecoderPass::run_layer(int layer, const at::Tensor& input) {
  return apply_layer(layer, params_.gather_layer(layer), input);
}

at::Tensor DecoderPass::apply_layer(int layer, const LayerWeights& weights, const at::Tensor& input,
                                    const LayerWeights& grads) {
  using enum LayerSpec::Norm;
  const LayerSpec& spec = model_.layers[layer];
  const ForwardContext context{
      rope_,
      rank_,
      [&](const auto& q, const auto& k, const auto& v) { return attend(layer, q, k, v); },
      [&](const DeltaInputs& inputs) { return recur(layer, inputs); },
      [&](const at::Tensor& preferred) { return choose_experts(layer, preferred, context); },
      layer + 1 == model_.layer_count() ? rows_ : at::Tensor(),
      kv_cache(layer)};
  const Sublayer norms{weights.norms(), grads.norms(), spec.norm};
  const Sublayer mixer{weights.mixer(), grads.mixer(), spec.norm};
  const Sublayer ffn{weights.ffn(), grads.ffn(), spec.norm};

  const auto run_mixer = [&](const auto& kind) {
    return mix(kind, mixer, norms.rms_norm(kMixerInput, input), context);
  };
  at::Tensor x = std::visit(run_mixer, spec.mixer);
  if (context.wants_nothing()) return context.wanted(input);
  at::Tensor normed;
  std::tie(x, normed) =
      norms.add_rms_norm(kFfnInput, context.wanted(input),
                         norms.rms_norm(kMixerOutput, rank_.sum(x)), spec.residual_scale);
  const auto run_ffn = [&](const auto& kind) {
    return rank_.sum(feed_forward(kind, ffn, std::exchange(normed, {}), context));
  };
  return ops::add_scaled(x, norms.rms_norm(kFfnOutput, std::visit(run_ffn, spec.ffn)),
                         spec.residual_scale);
}

// Gemma was trained with its scale rounded to the weights' dtype.
at::Tensor DecoderPass::scale_embeddings(const at::Tensor& rows) const {
  const auto scale = static_cast<float>(model_.embedding_scale);
  if (scale == 1) return rows;
  return rows * (rows.scalar_type() == at::kBFloat16 ? float{at::BFloat16(scale)} : scale);
}

at::Tensor final_norm(const ModelSpec& model, const at::Tensor& hidden, const at::Tensor& weight) {
  const at::Tensor normed = ops::rms_norm(hidden, weight, model.final_norm);
  return model.logit_scale == 1 ? normed : normed * model.logit_scale;
}

at::Tensor logits_of(const ModelSpec& model, const at::Tensor& normed, const HeadWeights& head) {
  at::Tensor logits = ops::matmul_float32(normed, head.matrix.t());
  if (model.logit_cap) logits.div_(*model.logit_cap).tanh_().mul_(*model.logit_cap);
  return logits;
}

at::Tensor slopes_of_cap(const ModelSpec& model, const at::Tensor& logits) {
  return model.logit_cap ? logits.div(*model.logit_cap).square_().neg_().add_(1) : at::Tensor();
}

}  // namespace sluice
