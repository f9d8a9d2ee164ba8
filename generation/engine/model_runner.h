#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "generation/engine/paged_attention.h"
#include "generation/engine/recurrent_cache.h"
#include "generation/scheduler/options.h"
#include "generation/scheduler/step_plan.h"
#include "model/layers/rotary_embedding.h"
#include "model/layers/tensor_parallel_rank.h"
#include "model/tensors/params.h"

namespace sluice {

// What a step leaves on its device.
struct StepOutput {
  at::Tensor drawn;    // [sample requests, 2], as sampler.h describes.
  at::Tensor routing;  // [tokens, MoE layers, top_k], if the server records routing.
  at::Tensor kept{};   // What `truncate` returns, if any draw is truncated.
};

// Runs the scheduler's plans on the model, on one device. It owns the paged KV cache and any
// recurrent states. With tensor parallelism each rank has a runner, for its share of the heads.
//
// A step is `upload`, `forward` and `sample_tokens`, none of which waits for the device. The last
// two read only what the first has put there, so a CUDA graph can replay them for another plan of
// the same shape.
class ModelRunner {
 public:
  ModelRunner(ModelSpec model, const SchedulerOptions& scheduling,
              const at::TensorOptions& options);

  // A plan that was made ahead takes its tokens from the previous step's `drawn`.
  void upload(const StepPlan& plan, const at::Tensor& previous_drawn = {});

  struct Forward {
    at::Tensor hidden;  // The last layer's output, [sample requests, hidden].
    at::Tensor routing;
  };
  // Runs the batch through the layers, and caches what later steps need of it.
  [[nodiscard]] Forward forward(const ParamStore& weights, const TensorParallelRank& rank) const;
  [[nodiscard]] StepOutput sample_tokens(const HeadWeights& head, const Forward& forward) const;

  // Extends a plan that only decodes to `size` sequences. The added ones change nothing in the
  // cache that a real sequence reads.
  [[nodiscard]] StepPlan padded(StepPlan plan, std::int64_t size) const;
  [[nodiscard]] at::Device device() const { return options_.device(); }

 private:
  class CachedPass;

  ModelSpec model_;
  at::TensorOptions options_;
  bool records_routing_;
  RopeFrequencies frequencies_;
  // Each of these is set if the model has layers of its kind.
  std::unique_ptr<PagedAttention> full_attention_;
  std::unique_ptr<PagedAttention> window_attention_;
  std::unique_ptr<RecurrentCache> recurrence_;
  InputBuffer<std::int64_t> token_buffer_;
  InputBuffer<std::int64_t> position_buffer_;
  InputBuffer<float> temperature_buffer_;
  InputBuffer<double> uniform_buffer_;
  InputBuffer<float> limit_buffer_;

  // The remaining members describe the current step.
  at::Tensor tokens_;
  at::Tensor positions_;
  at::Tensor rows_;  // The row of each sample request, or undefined if the step only decodes.
  at::Tensor temperatures_;
  at::Tensor uniforms_;
  std::int64_t most_kept_ = 0;
  at::Tensor limits_;  // The truncation of each draw, which is needed if `most_kept_` is over 0.
  at::Tensor forced_;  // This is undefined if no token is forced.
};

}  // namespace sluice
