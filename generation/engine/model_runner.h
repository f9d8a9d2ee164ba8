#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "generation/engine/paged_attention.h"
#include "generation/jobs.h"
#include "generation/scheduler/options.h"
#include "model/io/starting_model.h"
#include "runtime/actor/engine_traits.h"
#include "transfer/subscriber.h"

namespace sluice {

// Runs the scheduler's plans on the model. It owns a generation server's tensors: the weights being
// served, and the paged KV cache. Weights must be swapped in before the first plan.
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

  // Caches the batch's keys and values. Returns the last layer's output, [rows, hidden].
  at::Tensor forward(const ParamStore& weights, const TokenBatch& batch,
                     const std::vector<std::int64_t>& rows);

 private:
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
  PagedAttention attention_;
};

}  // namespace sluice
