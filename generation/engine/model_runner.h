#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>

#include "generation/engine/paged_attention.h"
#include "generation/engine/recurrent_cache.h"
#include "generation/jobs.h"
#include "generation/scheduler/options.h"
#include "model/io/starting_model.h"
#include "runtime/actor/engine_traits.h"
#include "transfer/subscriber.h"

namespace sluice {

// Runs the scheduler's plans on the model. It owns a generation server's tensors: the weights being
// served, the paged KV cache and any recurrent states. Weights must be swapped in before the first
// plan.
class ModelRunner {
 public:
  static constexpr EngineTraits kTraits{.counts_transfer = true};

  ModelRunner(const StartingModel& start, const SchedulerOptions& scheduling,
              const at::TensorOptions& options, const Route& route);

  Staged run(const FetchJob& job) { return subscriber_.run(job); }
  Staged run(const ReceiveJob& job) { return subscriber_.run(job); }
  [[nodiscard]] std::int64_t transfer_progress() const { return subscriber_.progress(); }
  WeightsSwapped run(const StagedWeights& staged);
  TokensSampled run(const StepPlan& plan);

  struct Forward {
    at::Tensor hidden;   // The last layer's output, [sample requests, hidden].
    at::Tensor routing;  // [tokens, MoE layers, top_k], if the server records routing.
  };
  // Runs the plan's batch through the layers, and caches what later steps need of it.
  Forward forward(const ParamStore& weights, const StepPlan& plan);

 private:
  class CachedPass;

  // Samples a token for each request. Returns [requests, 2] in float32: the token id, which is
  // exact in that type, and its log-prob.
  [[nodiscard]] at::Tensor draw(const HeadWeights& head, const at::Tensor& hidden,
                                std::span<const SampleRequest> sample_requests) const;

  ModelSpec model_;
  Layout layout_;
  at::TensorOptions options_;
  Subscriber subscriber_;
  // The base model under LoRA, since only the adapters are published.
  std::optional<ReplicatedParams> frozen_;
  std::optional<ReplicatedParams> weights_;
  bool records_routing_;
  // Each of these is set if the model has layers of its kind.
  std::unique_ptr<PagedAttention> full_attention_;
  std::unique_ptr<PagedAttention> window_attention_;
  std::unique_ptr<RecurrentCache> recurrence_;
};

}  // namespace sluice
