#include "actors/config_rules.h"

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "runtime/errors.h"

namespace sluice {
namespace {

// Each of `keys` may be a section.
void refuse_changes(Config config, std::initializer_list<const char*> keys, const char* reason) {
  Config usual = config.task.is_control() ? control_defaults() : Config();
  const OptionSet given = config.options();
  const OptionSet defaults = usual.options();
  for (std::size_t i = 0; i < given.all().size(); ++i) {
    const Option& option = given.all()[i];
    if (std::ranges::none_of(keys, [&](const char* key) { return option.is_under(key); })) continue;
    if (option.write() != defaults.all()[i].write()) throw UserError("{} {}", option.key, reason);
  }
}

void check_control(const Config& config) {
  refuse_changes(config,
                 {"model",
                  "sampling",
                  "generation",
                  "task.data",
                  "task.data_config",
                  "task.data_split",
                  "task.eval_data",
                  "task.eval_split",
                  "task.shuffle",
                  "task.prompt_field",
                  "task.answer_field",
                  "task.chat",
                  "task.system_prompt",
                  "task.chat_template_kwargs",
                  "task.max_prompt_tokens",
                  "task.long_prompts",
                  "task.reward",
                  "task.reward_timeout",
                  "task.reward_processes",
                  "task.filter",
                  "task.environment",
                  "task.tools",
                  "task.max_turns",
                  "task.episode_timeout",
                  "train.epochs",
                  "train.advantage",
                  "train.ratio",
                  "train.normalization",
                  "train.kl_coef",
                  "train.replace_uniform_groups",
                  "train.overlong_tokens",
                  "train.overlong_penalty",
                  "eval.samples",
                  "eval.temperature",
                  "eval.pass_reward",
                  "rollout.max_count",
                  "learner.gpus",
                  "learner.micro_batch_tokens",
                  "learner.recompute"},
                 "is for language models, and this is a control task. Remove it");
  if (config.objective.algorithm != Algorithm::kPpo) {
    throw UserError("train.algorithm must be ppo for a control task");
  }
  if (config.optimizer.minibatches > config.control.steps_per_group()) {
    throw UserError("train.minibatches is over control.environments times control.steps");
  }
}

void check_text(const Config& config) {
  if (config.objective.algorithm == Algorithm::kPpo) {
    throw UserError(
        "train.algorithm: ppo is for control tasks; a language model has no critic here");
  }
  refuse_changes(config, {"control", "eval.episodes"},
                 "needs task.gymnasium or task.builtin=cartpole");
  if (!config.task.has_turns()) {
    refuse_changes(config, {"task.max_turns", "task.episode_timeout", "sampling.max_turn_tokens"},
                   "needs task.environment or task.tools");
  }
  config.model.check();
  config.sampling.check();
  if (config.gate.groups_per_step % config.optimizer.minibatches != 0) {
    throw UserError("train.minibatches must divide train.groups_per_step, which is {}",
                    config.gate.groups_per_step);
  }
  if (config.settled_objective().overlong_tokens == 0) {
    refuse_changes(config, {"train.overlong_penalty"},
                   "does nothing unless train.overlong_tokens is over 0");
  }
  if (config.objective.overlong_tokens > config.sampling.max_new_tokens) {
    throw UserError("train.overlong_tokens is over sampling.max_new_tokens");
  }
}

void check_evaluation(const Config& config) {
  const EvalOptions& eval = config.eval;
  if (!config.task.data.empty() && config.task.eval_data.empty()) {
    refuse_changes(config, {"eval", "task.eval_split"},
                   "needs task.eval_data, the held-out prompts");
  }
  if (eval.temperature > 0 && eval.temperature < 0.01) {
    throw UserError("eval.temperature must be 0, or 0.01 or more");
  }
  if (eval.samples > 1 && eval.temperature == 0) {
    throw UserError("eval.samples would all be the same at eval.temperature 0. Raise it");
  }
  if (!within_sampling_limits(eval.samples, config.sampling.max_new_tokens)) {
    throw UserError("eval.samples times sampling.max_new_tokens is over the limit of a group");
  }
}

}  // namespace

Config control_defaults() {
  Config config;
  config.objective.algorithm = Algorithm::kPpo;
  config.gate.groups_per_step = 2;
  config.optimizer = {
      .lr = 3e-4, .epsilon = 1e-5, .max_grad_norm = 0.5, .minibatches = 8, .passes = 10};
  return config;
}

void check_together(const Config& config) {
  config.task.check();
  config.task.is_control() ? check_control(config) : check_text(config);
  check_evaluation(config);
  if (config.rollout_max_count.value_or(config.rollout_count) < config.rollout_count) {
    throw UserError("rollout.max_count is below rollout.count");
  }
  if (config.gate.steps.has_value() == config.gate.epochs.has_value()) {
    throw UserError("set just one of train.steps and train.epochs (null unsets one)");
  }
}

}  // namespace sluice
