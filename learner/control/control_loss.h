#pragma once

#include <ATen/core/Tensor.h>

#include "learner/jobs.h"
#include "learner/loss/objective_options.h"
#include "model/control/control_network.h"

// Evaluates a ControlNetwork (the policy and value MLPs of a task such as CartPole) and PPO's loss
// on tensors. `weights` is the network's flat buffer, and every other tensor has a row for each
// transition.
namespace sluice {

struct Transitions {
  at::Tensor inputs;  // The observations, normalized.
  at::Tensor actions;
  at::Tensor rollout_logprobs;  // The actions' log-probs under the weights that sampled them.
  at::Tensor old_logprobs{};
  at::Tensor advantages{};
  at::Tensor targets{};  // The regression targets of the value network.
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

// Adds the gradient of PPO's loss, summed over the batch, to `gradient`.
LossSums add_control_gradient(const ControlNetwork& network, const at::Tensor& weights,
                              const Transitions& batch, const Objective& objective,
                              double value_coef, const at::Tensor& gradient);

}  // namespace sluice
