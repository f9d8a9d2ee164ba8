#include "generation/engine/generation_engine.h"

#include <c10/core/InferenceMode.h>

#include "model/spec/tensor_parallel.h"
#include "model/tensors/gpu_memory.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

std::vector<std::size_t> unit_bytes(const Layout& layout, const at::TensorOptions& options) {
  std::vector<std::size_t> bytes;
  bytes.reserve(layout.units.size());
  for (const ParamUnit& unit : layout.units)
    bytes.push_back(unit.slice.size() * options.dtype().itemsize());
  return bytes;
}

}  // namespace

GenerationEngine::GenerationEngine(Settings settings)
    : settings_(std::move(settings)),
      ranks_(settings_.serving.ranks(), settings_.options, settings_.collective_timeout),
      subscriber_(settings_.route, !settings_.options.device().is_cpu(),
                  unit_bytes(settings_.start.trained_layout(), settings_.options)),
      weights_(make_served_weights(settings_.start, settings_.serving, ranks_)) {
  // A server that takes turns may start during the learner's turn.
  if (!settings_.serving.takes_turns()) allocate_caches();
}

void GenerationEngine::allocate_caches() {
  const ModelSpec model = split_model(settings_.start.spec, ranks_.size());
  for (int rank = 0; rank < ranks_.size(); ++rank)
    runners_.emplace_back(model, settings_.scheduling, ranks_.options_of(rank));
  // The sums over tensor-parallel ranks need the host, which watches NCCL for failures.
  if (ranks_.size() == 1 && DecodeGraphs::can_capture(settings_.start, settings_.options))
    graphs_ = std::make_unique<DecodeGraphs>(runners_[0]);
}

Staged GenerationEngine::run(const ReceiveJob& job) try {
  return {StagedWeights{job.version, weights_->receive(job, subscriber_)}};
} catch (const CollectiveFailed& error) {
  return {std::nullopt, error.what()};
}

WeightsSwapped GenerationEngine::run(const StagedWeights& staged) {
  queued_.clear();
  // The learner's memory is mapped anew for each turn, so no graph of an earlier turn can stay.
  if (settings_.serving.takes_turns()) run(SuspendJob{});
  params_ = weights_->swap(staged.bytes);
  weights_address_ = settings_.serving.updates_in_place() ? nullptr : staged.bytes.span().data();
  if (runners_.empty()) allocate_caches();
  return {staged.version};
}

MemoryFreed GenerationEngine::run(SuspendJob /*job*/) {
  queued_.clear();
  last_drawn_.reset();
  graphs_.reset();
  params_.clear();
  runners_.clear();
  release_cached_memory(settings_.options.device());
  return {};
}

TokensSampled GenerationEngine::run(const StepJob& job) {
  const Instant start = std::chrono::steady_clock::now();
  const c10::InferenceMode inference;
  for (const StepPlan& plan : job.plans) {
    const StepOutput output = launch(plan);
    last_drawn_ = output.drawn;
    queued_.emplace_back(output);
  }
  TokensSampled result = queued_.at(0).wait();
  queued_.pop_front();
  result.time = std::chrono::steady_clock::now() - start;
  return result;
}

StepOutput GenerationEngine::launch(const StepPlan& plan) {
  INVARIANT(!params_.empty());
  if (graphs_ && DecodeGraphs::takes(plan))
    return graphs_->run(plan, last_drawn_, *params_[0], weights_address_);
  const ModelRunner::Forward result = forward(plan);
  return runners_[0].sample_tokens(params_[0]->gather_head(), result);
}

ModelRunner::Forward GenerationEngine::forward(const StepPlan& plan) {
  INVARIANT(!params_.empty());
  ModelRunner::Forward first;
  ranks_.run([&](const TensorParallelRank& rank) {
    const c10::InferenceMode inference;
    runners_[rank.index].upload(plan, last_drawn_);
    ModelRunner::Forward own = runners_[rank.index].forward(*params_[rank.index], rank);
    if (rank.index == 0) first = std::move(own);
  });
  return first;
}

}  // namespace sluice
