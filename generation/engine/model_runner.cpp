#include "generation/engine/model_runner.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "generation/engine/sampler.h"
#include "model/layers/decoder.h"
#include "model/ops/determinism.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {

// A forward pass whose keys, values and recurrent states are kept in the runner's caches.
class ModelRunner::CachedPass final : public DecoderPass {
 public:
  // The pass writes each token's experts into `routing`, unless that is undefined.
  CachedPass(const ModelRunner& runner, const ParamStore& params, at::Tensor routing,
             const TensorParallelRank& rank)
      : DecoderPass(runner.model_, params,
                    {runner.tokens_, runner.rows_, {runner.frequencies_, runner.positions_}}, rank),
        runner_(runner),
        routing_(std::move(routing)) {}

 private:
  [[nodiscard]] const PagedAttention& attention_of(int layer) const {
    const bool has_window = cache_kind(model_.layers[layer]) == CacheKind::kWindow;
    return has_window ? *runner_.window_attention_ : *runner_.full_attention_;
  }

  [[nodiscard]] std::optional<KvCache> kv_cache(int layer) const override {
    if (cache_kind(model_.layers[layer]) == CacheKind::kState) return std::nullopt;
    return attention_of(layer).cache(cache_index(model_, layer));
  }

  at::Tensor attend(int layer, const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) override {
    return attention_of(layer)(queries, keys, values);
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
      records_routing_(scheduling.model.routing_width > 0),
      frequencies_(model_, options.device()),
      token_buffer_(kMaxGraphBatch, options.device()),
      position_buffer_(kMaxGraphBatch, options.device()),
      temperature_buffer_(kMaxGraphBatch, options.device()),
      uniform_buffer_(2 * kMaxGraphBatch, options.device()),
      limit_buffer_(2 * kMaxGraphBatch, options.device()) {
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

void ModelRunner::upload(const StepPlan& plan, const at::Tensor& previous_drawn) {
  if (full_attention_) full_attention_->begin(plan.batch.spans);
  if (window_attention_) window_attention_->begin(plan.window_spans);
  if (recurrence_) recurrence_->begin(plan.batch.spans);
  positions_ = position_buffer_.upload(plan.batch.positions);
  if (plan.previous_draws.empty()) {
    tokens_ = token_buffer_.upload(plan.batch.tokens);
  } else {
    tokens_ = token_buffer_.upload(plan.previous_draws);
    tokens_.copy_(previous_drawn.select(1, 0).index_select(0, tokens_));
  }

  std::vector<std::int64_t> rows;
  std::vector<float> temperatures;
  std::vector<std::array<double, 2>> uniforms;
  std::vector<std::array<float, 2>> limits;
  std::vector<std::int64_t> forced;
  for (const SampleRequest& draw : plan.sample_requests) {
    rows.push_back(draw.row);
    temperatures.push_back(static_cast<float>(draw.temperature));
    uniforms.push_back(draw.uniforms);
    limits.push_back(
        {static_cast<float>(draw.truncation.top_p), static_cast<float>(draw.truncation.top_k)});
    forced.push_back(draw.forced.value_or(-1));
  }
  rows_ = plan.only_decodes() ? at::Tensor() : to_tensor(rows, options_.device());
  temperatures_ = temperature_buffer_.upload(temperatures).unsqueeze(1);
  uniforms_ = uniform_buffer_.upload(uniforms).view({std::ssize(uniforms), 2});
  most_kept_ = std::min<std::int64_t>(plan.most_kept(), model_.vocabulary);
  if (most_kept_ > 0) limits_ = limit_buffer_.upload(limits).view({std::ssize(limits), 2});
  const bool has_forced = std::ranges::count(forced, -1) < std::ssize(forced);
  forced_ = has_forced ? to_tensor(forced, options_.device()).unsqueeze(1) : at::Tensor();
}

ModelRunner::Forward ModelRunner::forward(const ParamStore& weights,
                                          const TensorParallelRank& rank) const {
  // The last layer computes only the wanted rows, and the learner reads the routing of no others.
  at::Tensor routing;
  if (records_routing_) {
    routing = at::zeros({tokens_.size(0), model_.moe_layers(), model_.moe()->top_k},
                        options_.dtype(c10::CppTypeToScalarType<ExpertId>::value));
  }
  return {CachedPass(*this, weights, routing, rank).forward(), routing};
}

StepOutput ModelRunner::sample_tokens(const HeadWeights& head, const Forward& forward) const {
  const std::int64_t count = forward.hidden.size(0);
  if (count == 0) return {at::empty({0, 2}, temperatures_.options()), forward.routing};
  Tensors chunks;
  Tensors kept;
  const std::int64_t at_once = logit_chunk(model_, !options_.device().is_cpu());
  for (std::int64_t start = 0; start < count; start += at_once) {
    const auto chunk_of = [&](const at::Tensor& all) {
      return all.slice(0, start, start + at_once);
    };
    const at::Tensor normed = final_norm(model_, chunk_of(forward.hidden), head.norm);
    const at::Tensor logits = logits_of(model_, normed, head);
    if (most_kept_ > 0) {
      kept.push_back(in_fixed_shapes(
          {logits, chunk_of(temperatures_), chunk_of(limits_)}, /*changes_first=*/true,
          [&](const Tensors& x) { return truncate(x[0], x[1], x[2], most_kept_); }));
    }
    const at::Tensor drawn = sample(logits, chunk_of(temperatures_), chunk_of(uniforms_));
    chunks.push_back(forced_.defined() ? with_forced(drawn, logits, chunk_of(forced_)) : drawn);
  }
  return {at::cat(chunks), forward.routing, kept.empty() ? at::Tensor() : at::cat(kept)};
}

StepPlan ModelRunner::padded(StepPlan plan, std::int64_t size) const {
  for (std::int64_t row = plan.batch.size(); row < size; ++row) {
    plan.batch.tokens.push_back(0);
    plan.batch.positions.push_back(1);
    plan.batch.spans.push_back({row, 1, full_attention_ ? full_attention_->padding() : KvSlots(),
                                recurrence_ ? recurrence_->padding() : StateSlots()});
    if (window_attention_) plan.window_spans.push_back({row, 1, window_attention_->padding()});
    plan.sample_requests.push_back({.request = {}, .row = row});
  }
  if (!plan.previous_draws.empty()) plan.previous_draws.resize(size);
  return plan;
}

}  // namespace sluice
