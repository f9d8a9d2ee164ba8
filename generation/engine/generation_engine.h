#pragma once

#include <deque>

#include "generation/engine/decode_graphs.h"
#include "generation/engine/queued_step.h"
#include "generation/engine/served_weights.h"
#include "runtime/actor/engine_traits.h"

namespace sluice {

// Runs a generation server's jobs. It owns the server's tensors: the weights being served, and a
// model runner with its cache for each tensor-parallel rank. Weights must be swapped in before the
// first plan, and again after a SuspendJob.
class GenerationEngine {
 public:
  static constexpr EngineTraits kTraits{.counts_transfer = true};

  struct Settings {
    StartingModel start;
    SchedulerOptions scheduling;
    at::TensorOptions options;  // The device and dtype of the first tensor-parallel rank.
    ServingOptions serving{};
    Route route{};
    Duration collective_timeout = std::chrono::hours(1);
  };

  explicit GenerationEngine(Settings settings);

  Staged run(const FetchJob& job) { return weights_->fetch(job, subscriber_); }
  Staged run(const ReceiveJob& job);
  [[nodiscard]] std::int64_t transfer_progress() const { return subscriber_.progress(); }

  WeightsSwapped run(const StagedWeights& staged);
  TokensSampled run(const StepJob& job);
  MemoryFreed run(SuspendJob job);

  // This is the part of a step that precedes sampling. It returns rank 0's result.
  ModelRunner::Forward forward(const StepPlan& plan);

 private:
  void allocate_caches();
  StepOutput launch(const StepPlan& plan);

  Settings settings_;
  TensorParallelGroup ranks_;
  Subscriber subscriber_;
  std::unique_ptr<ServedWeights> weights_;
  // These two have an entry for each rank, or are empty.
  std::vector<SharedParams> params_;
  std::vector<ModelRunner> runners_;
  const void* weights_address_ = nullptr;
  std::unique_ptr<DecodeGraphs> graphs_;  // This is set if decode steps can be captured.
  at::Tensor last_drawn_;                 // What the last step that was launched draws.
  std::deque<QueuedStep> queued_;
};

}  // namespace sluice
