#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "learner/jobs.h"
#include "learner/loss/objective.h"
#include "learner/text/forward_backward.h"
#include "learner/text/packing.h"
#include "model/ops/token_distribution.h"
#include "model/tensors/params.h"

namespace sluice {

// Accumulates the gradient of the objective, summed over tokens, one pack (a few whole groups of
// samples) at a time. Nothing is divided until the batch is complete, so the result does not depend
// on how the batch was split, and learning can start before the whole batch has arrived.
class PolicyGradient {
 public:
  struct Settings {
    Objective objective;
    double temperature = 1;
    ActivationMode activations = ActivationMode::kActivations;
  };
  struct Teacher {
    ModelSpec model;
    SharedParams weights;
  };
  struct Stores {
    SharedParams weights;
    SharedParams reference;  // This is read only with a KL term.
    SharedParams gradients;  // These are float32.
    std::optional<Teacher> teacher{};
  };
  // This is an AfterUnit, whose second argument says whether the pass is its pack's last.
  using AfterUnitOfPack = std::function<void(int, bool)>;

  PolicyGradient(ModelSpec model, Stores stores, const Settings& settings,
                 const at::TensorOptions& options);

  // Records the pack's current log-probs as its old log-probs, for an `add` that comes after the
  // weights have changed.
  void note_old_logprobs(Pack& pack) const;
  // Adds the pack's gradient to the stores' `gradients`. Unless the weights are sharded, this waits
  // for the device once, at the end. Packs of one shape make the same calls on the stores.
  LossSums add(const Pack& pack, const AfterUnitOfPack& after_unit = [](int, bool) {});

  // Returns zeros in the shape of `add`'s result. A rank with no packs must contribute these.
  [[nodiscard]] LossSums zero_sums() const;

 private:
  struct Forward {
    ForwardBackward policy;
    std::optional<ForwardBackward> reference{};
    std::optional<ForwardBackward> teacher{};
  };
  struct Head {
    HeadWeights weights;
    HeadWeights gradients;
    HeadWeights of_teacher;
  };
  struct Chunk {  // Some of a micro-batch's targets, whose logits are made together.
    at::Tensor normed;
    at::Tensor teacher_normed;
    at::Tensor targets;
    at::Tensor kept;  // [targets, n], or undefined if the sampler kept every token.
    at::Tensor loss_weights;
    TokenScores scores;
  };
  struct Totals {  // One pack's running totals, on the device.
    // These two are parts of LossSums::values(): the loss's sums, and those from `overruled` on.
    at::Tensor of_loss;
    at::Tensor of_experts;
    at::Tensor lengths;  // The length of each sample; defined only for a sequence-level ratio.
    // Each sample's sum of `current - old_logprobs` over the tokens that have gone forward so far.
    at::Tensor log_ratio_sums;
    bool lacks_log_ratios = false;  // Whether each forward pass has to add to those sums.

    void add_log_ratios(const MicroBatch& micro, const at::Tensor& current) const;
  };

  // Runs the pack without a gradient, and calls `take` with each micro-batch and its log-probs.
  void for_each_logprobs(auto& pack, auto take) const;
  Forward forward(const MicroBatch& micro, Forward* prefix, const Totals& totals) const;
  void backward(const MicroBatch& micro, Forward& passes, const Totals& totals,
                const AfterUnit& after_unit);
  at::Tensor hidden_gradient(const MicroBatch& micro, const Forward& passes,
                             const TokenScores& scores, const at::Tensor& sums);
  [[nodiscard]] TokenScores known_scores(const MicroBatch& micro, const Forward& passes,
                                         const Totals& totals) const;
  at::Tensor backward_through_head(const Head& head, Chunk chunk, const at::Tensor& sums);
  // Returns the log-probs of the micro-batch's targets, without a gradient.
  [[nodiscard]] at::Tensor logprobs(const ParamStore& weights, const ForwardBackward& pass,
                                    const MicroBatch& micro) const;

  ModelSpec model_;
  Settings settings_;
  at::TensorOptions options_;
  at::Tensor temperature_;
  Stores stores_;
};

}  // namespace sluice
