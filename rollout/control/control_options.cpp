#include "rollout/control/control_options.h"

namespace sluice {

void ControlOptions::declare(OptionSet& options) {
  options.add("control.environments", environments, {1, 1 << 16},
              "Each rollout actor of a [control task](control.md) steps this many environments "
              "together.");
  options.add("control.steps", steps, {1, 1 << 20},
              "A group holds this many steps of each of a rollout actor's environments.");
  options.add(
      "control.step_timeout", step_timeout, std::chrono::milliseconds(10),
      "A rollout actor is replaced if one step of all its environments takes longer than this.");
  options.add("control.hidden", hidden, {1, 4096},
              "Each hidden layer of the policy and value networks has this many units.");
  options.add("control.layers", layers, {0, 16},
              "The policy and value networks each have this many hidden layers.");
  options.add("control.normalize_observations", normalize_observations,
              "If true, observations are normalized by the mean and variance of all observations "
              "trained on so far.");
  options.add("control.reward_scale", reward_scale, {1e-12, 1e12},
              "Rewards are multiplied by this factor for learning, but are reported unscaled.");
  options.add("control.gamma", gamma, {0, 1},
              "Future rewards are discounted by this factor for each step.");
  options.add("control.gae_lambda", gae_lambda, {0, 1},
              "This is the lambda of generalized advantage estimation (GAE).");
  options.add("control.value_coef", value_coef, {0, 1000},
              "The value network's squared error has this weight in the loss.");
}

}  // namespace sluice
