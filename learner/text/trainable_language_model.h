#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "learner/options.h"
#include "learner/text/policy_gradient.h"
#include "learner/trainable_model.h"
#include "model/io/starting_model.h"

namespace sluice {

// Trains a language model, or its LoRA adapters. With one update per step, it accumulates the
// gradient of each group (the samples of one prompt) as soon as the group arrives.
class TrainableLanguageModel final : public TrainableModel {
 public:
  struct Settings {
    StartingModel start;  // The starting model is read at step 0, for a KL term, and with LoRA.
    PolicyGradient::Settings gradient;
    int micro_batch_tokens = 0;
  };

  TrainableLanguageModel(Settings settings, const OptimizerOptions& optimizer,
                         const at::TensorOptions& options);

  [[nodiscard]] const Layout& layout() const override { return layout_; }
  [[nodiscard]] at::Tensor starting_weights(Slice slice,
                                            const at::TensorOptions& like) const override {
    return settings_.start.trained(slice, like);
  }
  [[nodiscard]] bool starts_in_bfloat16() const override {
    return settings_.start.trained_is_bfloat16();
  }

  at::Tensor load(Step step, const ReadWeights& read) override;
  [[nodiscard]] const at::Tensor& gradient() const override { return gradient_->sum(); }

  void take(std::span<const Group> groups) override;
  void begin_step(const UpdateJob& job, GradientSync& sync,
                  const ShouldContinue& should_continue) override;
  LossSums complete_gradient(int update, GradientSync& sync,
                             const ShouldContinue& should_continue) override;

 private:
  [[nodiscard]] Pack packed(std::span<const Group> groups) const;

  Settings settings_;
  OptimizerOptions optimizer_;
  at::TensorOptions options_;
  Layout layout_;
  std::optional<ReplicatedParams> frozen_;
  std::unique_ptr<PolicyGradient> gradient_;
  LossSums sums_;  // The sums that go with the gradient accumulated so far.
  // The groups that wait, because a step of several updates needs all of its groups first.
  std::vector<Group> held_;
  // The packs of each minibatch that this rank trains on.
  std::vector<std::vector<Pack>> minibatches_;
};

}  // namespace sluice
