#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>

#include "generation/engine/paged_attention.h"
#include "generation/engine/recurrent_cache.h"
#include "generation/jobs.h"
#include "generation/scheduler/options.h"
#include "model/layers/tensor_parallel_rank.h"
#include "model/tensors/params.h"

namespace sluice {

// Runs the scheduler's plans on the model, on one device. It owns the paged KV cache and any
// recurrent states. With tensor parallelism each rank has a runner, for its share of the heads.
class ModelRunner {
 public:
  ModelRunner(ModelSpec model, const SchedulerOptions& scheduling,
              const at::TensorOptions& options);

  struct Forward {
    at::Tensor hidden;   // The last layer's output, [sample requests, hidden].
    at::Tensor routing;  // [tokens, MoE layers, top_k], if the server records routing.
  };
  // Runs the plan's batch through the layers, and caches what later steps need of it.
  Forward forward(const ParamStore& weights, const StepPlan& plan, const TensorParallelRank& rank);
  // Samples the plan's tokens from the result of its forward pass.
  [[nodiscard]] TokensSampled sample_tokens(const HeadWeights& head, const Forward& forward,
                                            const StepPlan& plan) const;

 private:
  class CachedPass;

  // Samples a token for each request. Returns [requests, 2] in float32: the token id, which is
  // exact in that type, and its log-prob.
  [[nodiscard]] at::Tensor draw(const HeadWeights& head, const at::Tensor& hidden,
                                std::span<const SampleRequest> sample_requests) const;

  ModelSpec model_;
  at::TensorOptions options_;
  bool records_routing_;
  // Each of these is set if the model has layers of its kind.
  std::unique_ptr<PagedAttention> full_attention_;
  std::unique_ptr<PagedAttention> window_attention_;
  std::unique_ptr<RecurrentCache> recurrence_;
};

}  // namespace sluice
