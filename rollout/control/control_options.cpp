#include "rollout/control/control_options.h"

namespace sluice {

void ControlOptions::declare(OptionSet& options) {
  options
      .add("control.environments", environments, {1, 1 << 16},
           "How many each rollout actor of a [control task](control.md) steps together.")
      .known_as = {"n_envs", "num_envs", "num_envs_per_env_runner"};
  options.add("control.steps", steps, {1, 1 << 20}, "Of each of them, in a group.").known_as = {
      "n_steps", "num_steps", "rollout_fragment_length"};
  options.add("control.step_timeout", step_timeout, std::chrono::milliseconds(10),
              "For one step of all of them. After it, the rollout actor is replaced.");
  options.add("control.hidden", hidden, {1, 4096}, "Units in each hidden layer of both networks.")
      .known_as = {"net_arch", "fcnet_hiddens"};
  options.add("control.layers", layers, {0, 16}, "Hidden layers.");
  options.add("control.normalize_observations", normalize_observations,
              "By the mean and variance of all that were trained on.");
  options.add("control.reward_scale", reward_scale, {1e-12, 1e12},
              "Multiplies the rewards that are learned from, and not those that are shown.");
  options.add("control.gamma", gamma, {0, 1}, "The discount.");
  options.add("control.gae_lambda", gae_lambda, {0, 1}, "Of generalized advantage estimation.");
  options
      .add("control.value_coef", value_coef, {0, 1000}, "The weight of the value's squared error.")
      .known_as = {"vf_coef", "vf_loss_coeff"};
}

}  // namespace sluice
