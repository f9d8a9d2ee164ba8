#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>

#include "learner/jobs.h"
#include "learner/parallel/gradient_sync.h"
#include "model/io/weights.h"
#include "model/spec/layout.h"

namespace sluice {

// The model that a learner trains: a language model, or a control task's networks. It turns one
// rank's groups (scored samples, or transition batches) into gradients, and leaves the optimizer,
// checkpoints and publishing to the Trainer.
class TrainableModel {
 public:
  // Call this before each piece of a long step, and stop if it returns false.
  using ShouldContinue = std::function<bool()>;

  virtual ~TrainableModel() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual WeightReader starting_weights() const = 0;
  [[nodiscard]] virtual bool starts_in_bfloat16() const { return false; }

  // These are this rank's flat buffers (see Shard::buffer_size). The weights keep their memory for
  // as long as the model exists, and the caller fills and updates them. The gradient is allocated
  // when it is first needed, and the caller zeroes it.
  [[nodiscard]] virtual const at::Tensor& weights() const = 0;
  [[nodiscard]] virtual const at::Tensor& gradient() = 0;
  virtual void reset() = 0;  // Forgets all groups, and frees the gradient.
  // Call this once the weights are those of `step`. It calls `meanwhile` often during a long read.
  virtual void after_load(Step /*step*/, const std::function<void()>& /*meanwhile*/) {}

  // A step calls these methods in order. All ranks call the last three together.
  virtual void take(std::span<const Group> groups) = 0;
  virtual void begin_step(const UpdateJob& job, GradientSync& sync,
                          const ShouldContinue& should_continue) = 0;
  virtual LossSums complete_gradient(int update, GradientSync& sync,
                                     const ShouldContinue& should_continue) = 0;
  // This is called only if the step was applied.
  virtual void end_step(Step /*step*/, GradientSync& /*sync*/) {}
};

}  // namespace sluice
