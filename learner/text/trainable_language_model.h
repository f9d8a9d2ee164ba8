#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "learner/options.h"
#include "learner/text/frozen_weights.h"
#include "learner/text/policy_gradient.h"
#include "learner/text/rank_weights.h"
#include "learner/trainable_model.h"
#include "model/io/starting_model.h"

namespace sluice {

// Trains a language model, or its LoRA adapters. With one update per step, it accumulates the
// gradient of each group (the samples of one prompt) as soon as the group arrives, unless it is
// told to wait for whole batches.
class TrainableLanguageModel final : public TrainableModel {
 public:
  struct Settings {
    StartingModel start;  // The starting model is read at step 0, for a KL term, and with LoRA.
    PolicyGradient::Settings gradient;
    int micro_batch_tokens = 0;
    // Sharded weights and several updates a step imply this.
    bool waits_for_whole_batches = false;
    std::optional<StartingModel> teacher{};
    bool offloads_teacher = false;
  };

  TrainableLanguageModel(Settings settings, const OptimizerOptions& optimizer, Sharding sharding,
                         const at::TensorOptions& options);

  [[nodiscard]] const Layout& layout() const override { return weights_.layout(); }
  [[nodiscard]] WeightReader starting_weights() const override { return settings_.start.trained(); }
  [[nodiscard]] bool starts_in_bfloat16() const override {
    return settings_.start.trained_is_bfloat16();
  }

  [[nodiscard]] const at::Tensor& weights() const override { return weights_.trained(); }
  [[nodiscard]] const at::Tensor& gradient() override;
  void reset() override;
  void after_load(Step step, const std::function<void()>& meanwhile) override;

  void take(std::span<const Group> groups) override;
  void begin_step(const UpdateJob& job, GradientSync& sync,
                  const ShouldContinue& should_continue) override;
  LossSums complete_gradient(int update, GradientSync& sync,
                             const ShouldContinue& should_continue) override;

 private:
  [[nodiscard]] Pack packed(std::span<const Group> groups) const;
  [[nodiscard]] bool is_sharded() const { return weights_.shard().sharding().splits_weights; }
  PolicyGradient& policy_gradient(Communicator* process_group);

  Settings settings_;
  OptimizerOptions optimizer_;
  at::TensorOptions options_;
  RankWeights weights_;
  std::optional<FrozenWeights> teacher_;
  // If training goes on from stored adapters, a KL term's reference model has those.
  std::optional<FrozenWeights> starting_adapters_;
  at::Tensor gradient_;
  // With sharded weights, these two last for one update.
  std::unique_ptr<PolicyGradient> policy_gradient_;
  std::shared_ptr<ShardedGradient> sharded_gradient_;
  LossSums sums_;  // The sums that go with the gradient accumulated so far.
  // The groups that wait, because the step needs all of its groups first.
  std::vector<Group> held_;
  // The packs of each minibatch that this rank trains on.
  std::vector<std::vector<Pack>> minibatches_;
};

}  // namespace sluice
