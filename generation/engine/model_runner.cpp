#include "generation/engine/model_runner.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <cmath>

#include "generation/engine/sampler.h"
#include "model/layers/decoder.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {

// A forward pass whose keys, values and recurrent states are kept in the runner's caches.
class ModelRunner::CachedPass final : public DecoderPass {
 public:
  // The pass writes each token's experts into `routing`, unless that is undefined.
  CachedPass(const ModelRunner& runner, const ParamStore& params, const TokenBatch& batch,
             const std::vector<std::int64_t>& rows, at::Tensor routing,
             const TensorParallelRank& rank)
      : DecoderPass(runner.model_, params, batch, rows, runner.options_.device(), rank),
        runner_(runner),
        routing_(std::move(routing)) {}

 private:
  at::Tensor attend(int layer, const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) override {
    const bool has_window = cache_kind(model_.layers[layer]) == CacheKind::kWindow;
    const auto& cache = has_window ? runner_.window_attention_ : runner_.full_attention_;
    return (*cache)(cache_index(model_, layer), queries, keys, values);
  }

  at::Tensor recur(int layer, const DeltaInputs& inputs) override {
    return (*runner_.recurrence_)(cache_index(model_, layer), inputs);
  }

  at::Tensor choose_experts(int layer, const at::Tensor& preferred,
                            const ForwardContext& context) override {
    if (!routing_.defined()) return preferred;
    const at::Tensor own = routing_.select(1, model_.moe_layers(layer));
    const at::Tensor ids = preferred.to(own.dtype());
    context.wanted_rows.defined() ? own.index_copy_(0, context.wanted_rows, ids) : own.copy_(ids);
    return preferred;
  }

  const ModelRunner& runner_;
  at::Tensor routing_;
};

ModelRunner::ModelRunner(ModelSpec model, const SchedulerOptions& scheduling,
                         const at::TensorOptions& options)
    : model_(std::move(model)),
      options_(options),
      records_routing_(scheduling.model.routing_width > 0) {
  const auto attention_of = [&](CacheKind kind) {
    return count_layers(model_, kind) == 0
               ? nullptr
               : std::make_unique<PagedAttention>(model_, kind, scheduling, options);
  };
  full_attention_ = attention_of(CacheKind::kFull);
  window_attention_ = attention_of(CacheKind::kWindow);
  if (const DeltaNetSpec* spec = model_.delta_net()) {
    recurrence_ = std::make_unique<RecurrentCache>(*spec, count_layers(model_, CacheKind::kState),
                                                   scheduling.model.states, options);
  }
}

TokensSampled ModelRunner::sample_tokens(const HeadWeights& head, const Forward& forward,
                                         const StepPlan& plan) const {
  const auto& [hidden, routing] = forward;
  std::vector<at::Tensor> chunks;
  const std::int64_t at_once = logit_chunk(model_, !options_.device().is_cpu());
  for (std::int64_t start = 0; start < hidden.size(0); start += at_once) {
    const at::Tensor chunk = hidden.slice(0, start, start + at_once);
    chunks.push_back(
        draw(head, chunk, std::span(plan.sample_requests).subspan(start, chunk.size(0))));
  }

  // The step waits for the device only here, after all of its work is queued.
  TokensSampled result;
  if (routing.defined()) result.routing = to_vector<ExpertId>(routing);
  if (chunks.empty()) return result;
  const std::vector<float> pairs = to_vector<float>(at::cat(chunks));
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    if (!std::isfinite(pairs[i + 1])) {
      throw UserError(
          "the model's logits are not finite: its weights are damaged, or train.lr is too high");
    }
    result.drawn.push_back({static_cast<Token>(pairs[i]), pairs[i + 1]});
  }
  return result;
}

ModelRunner::Forward ModelRunner::forward(const ParamStore& weights, const StepPlan& plan,
                                          const TensorParallelRank& rank) {
  if (full_attention_) full_attention_->begin(plan.batch.spans);
  if (window_attention_) window_attention_->begin(plan.window_spans);
  if (recurrence_) recurrence_->begin(plan.batch.spans);
  std::vector<std::int64_t> rows(plan.sample_requests.size());
  std::ranges::transform(plan.sample_requests, rows.begin(), &SampleRequest::row);
  // The last layer computes only the wanted rows, and the learner reads the routing of no others.
  at::Tensor routing;
  if (records_routing_) {
    routing = at::zeros({plan.batch.size(), model_.moe_layers(), model_.moe()->top_k},
                        options_.dtype(c10::CppTypeToScalarType<ExpertId>::value));
  }
  return {CachedPass(*this, weights, plan.batch, rows, routing, rank).forward(), routing};
}

at::Tensor ModelRunner::draw(const HeadWeights& head, const at::Tensor& hidden,
                             std::span<const SampleRequest> sample_requests) const {
  std::vector<float> temperatures;
  std::vector<double> uniforms;
  for (const SampleRequest& draw : sample_requests) {
    temperatures.push_back(static_cast<float>(draw.temperature));
    uniforms.insert(uniforms.end(), draw.uniforms.begin(), draw.uniforms.end());
  }
  const at::Device device = options_.device();
  const at::Tensor normed = final_norm(model_, hidden, head.norm);
  const auto choose = std::ranges::count(temperatures, 0) > 0 ? sample_or_take_likeliest : sample;
  const Sampled sampled =
      choose(logits_of(model_, normed, head), to_tensor(temperatures, device).unsqueeze(1),
             to_tensor(uniforms, device).view({-1, 2}));
  return at::stack({sampled.tokens.to(at::kFloat), sampled.logprobs}, 1);
}

}  // namespace sluice
