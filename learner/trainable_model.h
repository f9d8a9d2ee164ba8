#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>

#include "learner/jobs.h"
#include "learner/parallel/gradient_sync.h"
#include "model/spec/layout.h"

namespace sluice {

// The model that a learner trains: a language model, or a control task's networks. It turns one
// rank's groups (scored samples, or transition batches) into gradients, and leaves the optimizer,
// checkpoints and publishing to the Trainer.
class TrainableModel {
 public:
  using ReadWeights = std::function<at::Tensor(Step)>;
  // Call this before each piece of a long step, and stop if it returns false.
  using ShouldContinue = std::function<bool()>;

  virtual ~TrainableModel() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual at::Tensor starting_weights(Slice slice,
                                                    const at::TensorOptions& like) const = 0;
  [[nodiscard]] virtual bool starts_in_bfloat16() const { return false; }

  // Forgets all groups, and returns that step's weights. The model computes with the returned
  // tensor from then on.
  virtual at::Tensor load(Step step, const ReadWeights& read) = 0;
  [[nodiscard]] virtual const at::Tensor& gradient() const = 0;  // The caller zeroes the gradient.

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
