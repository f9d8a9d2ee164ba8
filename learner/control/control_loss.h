#pragma once

#include <ATen/core/Tensor.h>

#include "learner/jobs.h"
#include "learner/loss/objective_options.h"
#include "model/control/control_network.h"

// A ControlNetwork on tensors. `weights` is its flat buffer, and the others have a row for each
// transition.
namespace sluice {

struct Transitions {
  at::Tensor inputs;  // The observations, normalized.
  at::Tensor actions;
  at::Tensor rollout_logprobs;  // Log-probs, as in TokenScores.
  at::Tensor old_logprobs{};
  at::Tensor advantages{};
  at::Tensor targets{};  // For the values.
};

struct ActionScores {
  at::Tensor logprobs;
  at::Tensor entropies;
};

at::Tensor normalized(const ControlNetwork& network, const at::Tensor& weights,
                      const at::Tensor& observations);
at::Tensor values_of(const ControlNetwork& network, const at::Tensor& weights,
                     const at::Tensor& inputs);
ActionScores score_actions(const ControlNetwork& network, const at::Tensor& weights,
                           const Transitions& batch);

// Adds to `gradient` that of PPO's loss, summed over the batch.
LossSums add_control_gradient(const ControlNetwork& network, const at::Tensor& weights,
                              const Transitions& batch, const Objective& objective,
                              double value_coef, const at::Tensor& gradient);

}  // namespace sluice
