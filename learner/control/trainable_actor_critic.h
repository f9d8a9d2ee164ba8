#pragma once

#include <vector>

#include "learner/control/control_loss.h"
#include "learner/options.h"
#include "learner/trainable_model.h"
#include "rollout/control/control_options.h"

namespace sluice {

// Trains a control task's policy and value networks with PPO, in float32 on the CPU. Each pass
// shuffles every transition batch and splits it evenly among the minibatches, so that the result
// does not depend on the number of ranks.
class TrainableActorCritic final : public TrainableModel {
 public:
  struct Settings {
    ControlNetwork network;
    ControlOptions options;
    Objective objective;
    int seed = 0;
    fs::path start{};  // The folder with the starting weights, or empty for random weights.
  };

  TrainableActorCritic(Settings settings, const OptimizerOptions& optimizer);

  [[nodiscard]] const Layout& layout() const override { return settings_.network.layout; }
  [[nodiscard]] WeightReader starting_weights() const override;
  [[nodiscard]] const at::Tensor& weights() const override { return weights_; }
  [[nodiscard]] const at::Tensor& gradient() override { return gradient_; }
  void reset() override;

  void take(std::span<const Group> groups) override;
  void begin_step(const UpdateJob& job, GradientSync& sync,
                  const ShouldContinue& should_continue) override;
  LossSums complete_gradient(int update, GradientSync& sync,
                             const ShouldContinue& should_continue) override;
  void end_step(Step step, GradientSync& sync) override;

 private:
  void shuffle_minibatches(int pass);

  Settings settings_;
  int minibatches_;
  at::Tensor weights_;
  at::Tensor gradient_;
  std::vector<TransitionBatch> held_;

  // The remaining members describe the current step.
  std::vector<TransitionBatch> transition_batches_;
  at::Tensor observations_;
  Transitions batch_;
  std::vector<std::vector<std::int64_t>> dealt_;  // The rows of each minibatch, in this pass.
};

}  // namespace sluice
