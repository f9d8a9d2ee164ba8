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

// The gradient of the loss summed over tokens. Since nothing is divided until the batch is whole,
// the result does not depend on how the batch was split, and learning can start early.
class PolicyGradient {
 public:
  struct Settings {
    Objective objective;
    double temperature = 1;
    bool recompute = false;
  };

  // The weights are read at each add. With a KL term their present values are the reference,
  // unless they are adapters: then that is the `frozen` model, which they adapt.
  PolicyGradient(ModelSpec model, const Layout& layout, const at::Tensor& weights,
                 const Settings& settings, const std::optional<ReplicatedParams>& frozen = {});

  // Notes the pack's log-probs as the proximal ones, for an add after the weights have changed.
  void note_old_logprobs(Pack& pack) const;
  // It waits for the device once, at its end. `after_layer` hears of the last backward pass.
  LossSums add(const Pack& pack, const AfterLayer& after_layer = {});
  [[nodiscard]] const at::Tensor& sum() const { return gradients_.flat(); }  // In float32.

 private:
  struct Forward {
    ForwardBackward policy;
    std::optional<ForwardBackward> reference;
  };
  struct Totals {        // Of a pack, on the device.
    at::Tensor sums;     // As in LossSums.
    at::Tensor lengths;  // Of each sample, if the ratio is the sequence's,
    at::Tensor
        drifts;  // and the sum of `current - old_logprobs` over its tokens that went forward.
  };

  Forward forward(const MicroBatch& micro, Forward* prefix, const Totals& totals) const;
  void backward(const MicroBatch& micro, Forward& passes, const Totals& totals,
                const AfterLayer& after_layer);
  [[nodiscard]] TokenScores known_scores(const MicroBatch& micro, const Forward& passes,
                                         const Totals& totals) const;
  at::Tensor backward_through_head(const at::Tensor& normed, const at::Tensor& targets,
                                   const at::Tensor& loss_weights, TokenScores scores,
                                   const at::Tensor& sums);
  // Of the targets, without a gradient.
  [[nodiscard]] at::Tensor logprobs(const ParamStore& weights, const ForwardBackward& pass,
                                    const MicroBatch& micro) const;
  [[nodiscard]] TokenDistribution distribution_of(const ParamStore& weights,
                                                  const at::Tensor& normed) const;

  ModelSpec model_;
  Settings settings_;
  at::Tensor temperature_;
  ReplicatedParams weights_;
  std::optional<ReplicatedParams> reference_;
  ReplicatedParams gradients_;
};

}  // namespace sluice
