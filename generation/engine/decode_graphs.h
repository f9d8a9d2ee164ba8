#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "generation/engine/model_runner.h"
#include "gpu/gpu.h"
#include "model/io/starting_model.h"

namespace sluice {

// Runs decode steps as CUDA graphs, so that the host launches one graph in place of hundreds of
// kernels. A batch is padded to one of a few sizes. There is a graph for each size, each buffer of
// weights and each width of top-k, which is captured after the first such step has run without it.
class DecodeGraphs {
 public:
  // `runner` must outlive this object.
  explicit DecodeGraphs(ModelRunner& runner) : runner_(runner) {}

  // Returns whether this model's decode steps can be captured on this device.
  static bool can_capture(const StartingModel& start, const at::TensorOptions& options);
  static bool takes(const StepPlan& plan);

  // Queues the step. `weights_address` tells the buffers of weights apart. The output is valid
  // until the device begins the next step.
  StepOutput run(const StepPlan& plan, const at::Tensor& previous_drawn, const ParamStore& weights,
                 const void* weights_address);

 private:
  gpu::GraphPool::Graph capture(const ParamStore& weights);
  void compute(const ParamStore& weights);

  ModelRunner& runner_;
  StepOutput output_;               // Every graph writes to the first rows of these tensors.
  std::map<int, at::Tensor> kept_;  // Graphs with top-k write here too, according to its width.
  int most_kept_ = 0;               // The width for the current step.
  std::unique_ptr<gpu::GraphPool> pool_;
  std::int64_t largest_batch_ = 0;
  std::map<std::tuple<std::int64_t, const void*, int>, gpu::GraphPool::Graph> graphs_;
};

}  // namespace sluice
