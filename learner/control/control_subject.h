#pragma once

#include <vector>

#include "learner/control/control_loss.h"
#include "learner/options.h"
#include "learner/subject.h"
#include "rollout/control/control_options.h"

namespace sluice {

// PPO on a control task's segments, in float32 on the CPU. Each pass shuffles every segment and
// deals it evenly to the minibatches, so that the result does not depend on the number of ranks.
class ControlSubject final : public Subject {
 public:
  struct Settings {
    ControlNetwork network;
    ControlOptions options;
    Objective objective;
    int seed = 0;
    fs::path start{};  // A folder with the starting weights, unless they are random.
  };

  ControlSubject(Settings settings, const OptimizerOptions& optimizer)
      : settings_(std::move(settings)), minibatches_(optimizer.minibatches) {}

  [[nodiscard]] const Layout& layout() const override { return settings_.network.layout; }
  [[nodiscard]] at::Tensor starting_weights(Slice slice,
                                            const at::TensorOptions& like) const override;

  at::Tensor load(Step step, const ReadWeights& read) override;
  [[nodiscard]] const at::Tensor& gradient() const override { return gradient_; }

  void take(std::span<const Group> groups) override;
  void begin_step(const UpdateJob& job, Exchange& exchange, const GoOn& go_on) override;
  LossSums complete_gradient(int update, Exchange& exchange, const GoOn& go_on) override;
  void end_step(Step step, Exchange& exchange) override;

 private:
  void deal(int pass);

  Settings settings_;
  int minibatches_;
  at::Tensor weights_;
  at::Tensor gradient_;
  std::vector<Segment> held_;

  // Of the step under way.
  std::vector<Segment> segments_;
  at::Tensor observations_;
  Transitions batch_;
  std::vector<std::vector<std::int64_t>> dealt_;  // The rows of each minibatch, in this pass.
};

}  // namespace sluice
