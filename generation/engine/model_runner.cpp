#include "generation/engine/model_runner.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <cmath>

#include "generation/engine/sampler.h"
#include "model/layers/decoder.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// A forward pass whose keys and values are kept in the paged cache.
class CachedPass final : public DecoderPass {
 public:
  CachedPass(const ModelSpec& model, const ParamStore& params, const TokenBatch& batch,
             const std::vector<std::int64_t>& rows, at::Device device, const PagedAttention& cache)
      : DecoderPass(model, params, batch, rows, device), cache_(cache) {}

 private:
  at::Tensor attend(int layer, const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) override {
    return cache_(layer, queries, keys, values);
  }

  const PagedAttention& cache_;
};

}  // namespace

ModelRunner::ModelRunner(const StartingModel& start, const SchedulerOptions& scheduling,
                         const at::TensorOptions& options, const Route& route)
    : model_(start.spec),
      layout_(start.trained_layout()),
      options_(options),
      subscriber_(route, !options.device().is_cpu(), layout_.size * options.dtype().itemsize()),
      frozen_(start.frozen(options)),
      attention_(model_, scheduling, options) {}

WeightsSwapped ModelRunner::run(const StagedWeights& staged) {
  const std::span<const char> bytes = staged.bytes.span();
  INVARIANT(bytes.size() == layout_.size * options_.dtype().itemsize());
  weights_.emplace(layout_,
                   at::from_blob(
                       const_cast<char*>(bytes.data()), {layout_.size},
                       [owner = staged.bytes.owner()](void*) {}, options_),
                   frozen_);
  return {staged.version};
}

TokensSampled ModelRunner::run(const StepPlan& plan) {
  INVARIANT(weights_.has_value());
  const c10::InferenceMode inference;
  std::vector<std::int64_t> rows(plan.sample_requests.size());
  std::ranges::transform(plan.sample_requests, rows.begin(), &SampleRequest::row);
  const at::Tensor hidden = forward(*weights_, plan.batch, rows);
  std::vector<at::Tensor> chunks;
  const std::int64_t at_once = logit_chunk(model_, !options_.device().is_cpu());
  for (std::int64_t start = 0; start < hidden.size(0); start += at_once) {
    const at::Tensor chunk = hidden.slice(0, start, start + at_once);
    chunks.push_back(draw(weights_->gather_head(), chunk,
                          std::span(plan.sample_requests).subspan(start, chunk.size(0))));
  }
  if (chunks.empty()) return {};

  // This is the step's only copy to the host.
  const std::vector<float> pairs = to_vector<float>(at::cat(chunks));
  TokensSampled result;
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    if (!std::isfinite(pairs[i + 1])) {
      throw UserError(
          "the model's logits are not finite: its weights are damaged, or train.lr is too high");
    }
    result.drawn.push_back({static_cast<Token>(pairs[i]), pairs[i + 1]});
  }
  return result;
}

at::Tensor ModelRunner::forward(const ParamStore& weights, const TokenBatch& batch,
                                const std::vector<std::int64_t>& rows) {
  attention_.begin(batch);
  return CachedPass(model_, weights, batch, rows, options_.device(), attention_).forward();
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
      choose(logits_of(normed, head), to_tensor(temperatures, device).unsqueeze(1),
             to_tensor(uniforms, device).view({-1, 2}));
  return at::stack({sampled.tokens.to(at::kFloat), sampled.logprobs}, 1);
}

}  // namespace sluice
