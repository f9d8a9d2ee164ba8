#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>

#include "learner/jobs.h"
#include "learner/parallel/gradient_sync.h"
#include "model/spec/layout.h"

namespace sluice {

// What a learner trains: a language model, or a control task's networks. It turns one rank's groups
// into gradients, and leaves the optimizer, checkpoints and publishing to the Trainer.
class TrainableModel {
 public:
  using ReadWeights = std::function<at::Tensor(Step)>;
  using GoOn = std::function<bool()>;  // Ask it before each piece of a long step.

  virtual ~TrainableModel() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual at::Tensor starting_weights(Slice slice,
                                                    const at::TensorOptions& like) const = 0;
  [[nodiscard]] virtual bool starts_in_bfloat16() const { return false; }

  // Forgets all groups. Returns that step's weights, which it computes with from then on.
  virtual at::Tensor load(Step step, const ReadWeights& read) = 0;
  [[nodiscard]] virtual const at::Tensor& gradient() const = 0;  // The caller zeroes it.

  // A step is these, in order. Every rank calls the last three together.
  virtual void take(std::span<const Group> groups) = 0;
  virtual void begin_step(const UpdateJob& job, GradientSync& sync, const GoOn& go_on) = 0;
  virtual LossSums complete_gradient(int update, GradientSync& sync, const GoOn& go_on) = 0;
  virtual void end_step(Step /*step*/, GradientSync& /*sync*/) {}  // Only if it was applied.
};

}  // namespace sluice
