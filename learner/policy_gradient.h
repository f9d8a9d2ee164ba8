#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "learner/jobs.h"
#include "learner/objective.h"
#include "learner/options.h"
#include "learner/packing.h"
#include "learner/pass.h"
#include "model/policy.h"
#include "model/weights.h"

namespace sluice {

// The gradient of the loss summed over tokens. Since nothing is divided until the batch is whole,
// the result does not depend on how the batch was split, and learning can start early.
class PolicyGradient {
 public:
  struct Settings {
    ObjectiveOptions objective;
    double temperature = 1;
    bool recompute = false;
  };

  // The weights are read at each add. With a KL term their present values are the reference.
  PolicyGradient(Architecture model, const Layout& layout, const at::Tensor& weights,
                 const Settings& settings);

  // It waits for the device once, at its end. `after_layer` hears of the last backward pass.
  LossSums add(const Pack& pack, const AfterLayer& after_layer = {});
  [[nodiscard]] const at::Tensor& sum() const { return gradients_.flat; }  // In float32.

 private:
  struct Forward {
    Pass policy;
    std::optional<Pass> reference;
  };

  Forward forward(const MicroBatch& micro, Forward* prefix) const;
  void backward(const MicroBatch& micro, Forward& passes, const at::Tensor& sums,
                const AfterLayer& after_layer);
  at::Tensor backward_through_head(const at::Tensor& normed, const at::Tensor& targets,
                                   TokenScores scores, const at::Tensor& sums);
  [[nodiscard]] Policy policy_of(const Weights& weights, const at::Tensor& normed) const;

  Architecture model_;
  Settings settings_;
  at::Tensor temperature_;
  Weights weights_;
  std::optional<Weights> reference_;
  Weights gradients_;
};

}  // namespace sluice
