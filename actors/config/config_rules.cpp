#include "actors/config/config_rules.h"

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"

// Rejects configs whose keys contradict each other or have no effect on the task.
namespace sluice {
namespace {

using Keys = std::initializer_list<const char*>;  // Each entry names a key or a whole section.

void refuse_changes_where(Config config, const auto& is_unused, const char* reason) {
  Config usual = config.task.kind() == TaskKind::kControl ? control_defaults() : Config();
  const OptionSet given = config.options();
  const OptionSet defaults = usual.options();
  for (std::size_t i = 0; i < given.all().size(); ++i) {
    const Option& option = given.all()[i];
    if (!is_unused(option) || option.write() == defaults.all()[i].write()) continue;
    throw UserError("{} {}", option.key, reason);
  }
}

void refuse_changes(const Config& config, Keys keys, const char* reason) {
  refuse_changes_where(
      config, [&](const Option& option) { return is_among(option.key, keys); }, reason);
}

// A control task refuses every key that is not listed here, so that a new key cannot be ignored by
// oversight.
bool is_for_text_alone(const Option& option) {
  return option.key == "rollout.max_count" || !is_among(option.key, {"experiment",
                                                                     "trial",
                                                                     "seed",
                                                                     "task.builtin",
                                                                     "task.gymnasium",
                                                                     "task.program",
                                                                     "task.python",
                                                                     "task.import_folder",
                                                                     "control",
                                                                     "train.algorithm",
                                                                     "train.clip_low",
                                                                     "train.clip_high",
                                                                     "train.max_importance",
                                                                     "train.entropy_coef",
                                                                     "train.lr",
                                                                     "train.schedule",
                                                                     "train.warmup_steps",
                                                                     "train.min_lr_ratio",
                                                                     "train.weight_decay",
                                                                     "train.adam_beta1",
                                                                     "train.adam_beta2",
                                                                     "train.adam_epsilon",
                                                                     "train.max_grad_norm",
                                                                     "train.minibatches",
                                                                     "train.passes",
                                                                     "train.steps",
                                                                     "train.stop_at_reward",
                                                                     "train.groups_per_step",
                                                                     "train.max_staleness",
                                                                     "train.max_failed_in_a_row",
                                                                     "eval.every",
                                                                     "eval.episodes",
                                                                     "eval.max_steps",
                                                                     "checkpoint",
                                                                     "log",
                                                                     "rollout",
                                                                     "learner.count",
                                                                     "learner.cpus",
                                                                     "learner.memory",
                                                                     "learner.resources",
                                                                     "cluster",
                                                                     "deadlines",
                                                                     "restarts"});
}

void check_control(const Config& config) {
  refuse_changes_where(config, is_for_text_alone,
                       "is for language models, and this is a control task. Remove it");
  if (config.objective.algorithm != Algorithm::kPpo) {
    throw UserError("train.algorithm must be ppo for a control task");
  }
  if (config.optimizer.minibatches > config.control.steps_per_group()) {
    throw UserError("train.minibatches is over control.environments times control.steps");
  }
}

void check_sglang(Config config) {
  // Format 1 stored these values, which were the defaults.
  if (config.generation_count == 1) config.generation_count.reset();
  if (config.scheduler.token_budget == 2048) config.scheduler.token_budget.reset();
  if (config.scheduler.long_prompt_tokens == 1024) config.scheduler.long_prompt_tokens.reset();
  const auto is_for_an_engine = [](const Option& option) {
    return is_among(option.key, {"generation"}) &&
           !is_among(option.key, {"generation.sglang", "generation.routing", "generation.cpus",
                                  "generation.resources"});
  };
  refuse_changes_where(
      config, is_for_an_engine,
      "is for Sluice's own servers, and generation.sglang names others. Leave it at its default");
}

void check_text(const Config& config) {
  if (config.objective.algorithm == Algorithm::kPpo) {
    throw UserError(
        "train.algorithm: ppo is for control tasks; a language model has no critic here");
  }
  refuse_changes(config, {"control", "eval.episodes", "eval.max_steps"},
                 "needs task.gymnasium or task.builtin=cartpole");
  if (config.task.has_agent()) {
    refuse_changes(config, {"task.system_prompt", "task.long_prompts"},
                   "has no effect, since task.agent writes its own prompts");
  }
  if (!config.task.has_episodes()) {
    refuse_changes(config, {"task.max_turns", "task.episode_timeout", "sampling.max_turn_tokens"},
                   "needs task.environment, task.tools or task.agent");
  }
  if (config.backend().is_remote) check_sglang(config);
  if (!config.backend().supports_lora) {
    refuse_changes(config, {"model.lora_rank"},
                   "cannot be used with generation.sglang, which is sent whole weights");
  }
  config.model.check();
  config.sampling.check();
  config.learner.check();
  config.serving.check();
  if (config.serving.ranks() > 1 && std::fmod(config.generation_needs.gpus.value_or(1), 1) > 0)
    throw UserError(
        "generation.tensor_parallel takes whole GPUs, so generation.gpus cannot be a fraction");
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
  if (!config.task.data.empty() && config.task.eval_data.empty() && eval.every) {
    throw UserError("an evaluation needs task.eval_data, the held-out prompts");
  }
  if (!config.evaluates()) {
    const char* reason = config.task.data.empty() ? "needs eval.every" : "needs task.eval_data";
    refuse_changes(config, {"eval", "task.eval_split"}, reason);
    if (config.checkpoint.keep_best > 1) throw UserError("checkpoint.keep_best {}", reason);
  }
  if (config.task.builtin != BuiltinTask::kNone)
    refuse_changes(config, {"eval.pass_by"},
                   "names one of several rewards, and task.builtin has one");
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
  // A control task has no use for these keys, and format 1 stored them with these values.
  config.task.answer_field = "answer";
  config.learner.recompute = false;
  config.learner.micro_batch_tokens = 1024;
  config.generation_count = 1;
  config.scheduler.token_budget = 2048;
  config.scheduler.long_prompt_tokens = 1024;
  config.optimizer = {
      .lr = 3e-4, .epsilon = 1e-5, .max_grad_norm = 0.5, .minibatches = 8, .passes = 10};
  return config;
}

void check_together(const Config& config) {
  config.task.check();
  config.log.check();
  config.task.kind() == TaskKind::kControl ? check_control(config) : check_text(config);
  check_evaluation(config);
  if (config.rollout_max_count.value_or(config.rollout_count) < config.rollout_count) {
    throw UserError("rollout.max_count is below rollout.count");
  }
  if (config.gate.steps.has_value() == config.gate.epochs.has_value()) {
    throw UserError("set just one of train.steps and train.epochs (null unsets one)");
  }
}

}  // namespace sluice
