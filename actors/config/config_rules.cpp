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
  refuse_changes(config, {"sampling.top_p", "sampling.top_k", "eval.top_p", "eval.top_k"},
                 "cannot be used with generation.sglang, which does not say what tokens it kept");
  const auto is_for_an_engine = [](const Option& option) {
    return is_among(option.key, {"generation"}) &&
           !is_among(option.key, {"generation.sglang", "generation.routing", "generation.cpus",
                                  "generation.resources"});
  };
  refuse_changes_where(
      config, is_for_an_engine,
      "is for Sluice's own servers, and generation.sglang names others. Leave it at its default");
}

void check_rewards(const Config& config) {
  TaskOptions task = config.task;
  task.complete_sources();
  const auto require = [&](const DataSources& sources, const char* purpose) {
    for (const DataSource& source : sources) {
      if (task.is_scored(source)) continue;
      throw UserError(
          "task.reward is required{}: file.py:function, exact, final_number or math_verify{}",
          purpose,
          is_mix(sources) ? fmt::format(". Or give '{}' a reward of its own", source.name) : "");
    }
  };
  if (config.settled_objective().needs_rewards()) require(task.data, "");
  if (!config.is_supervised()) require(task.eval_data, " to evaluate");
  if (!task.data.empty() &&
      std::ranges::none_of(task.data, [&](const auto& each) { return task.is_scored(each); }))
    refuse_changes(config, {"train.stop_at_reward", "task.filter", "task.failure_reward"},
                   "needs task.reward");
}

void check_supervised(const Config& config) {
  const char* reason =
      "has no part in train.algorithm: sft, which trains on the data's own answers";
  refuse_changes(config,
                 {"task.builtin", "task.environment", "task.tools", "task.agent", "task.filter",
                  "task.failure_reward", "sampling.group_size", "train.mask_truncated",
                  "train.stop_at_reward", "generation.sglang"},
                 reason);
  if (config.learner.replay_routing.value_or(false))
    throw UserError("train.replay_routing {}", reason);
  if (!config.evaluates())
    refuse_changes(config, {"generation"},
                   "needs task.eval_data, since SFT starts a server only to evaluate");
  if (config.task.scores_held_out_data()) {
    if (config.max_new_tokens(/*held_out=*/true) > 1 || config.eval.max_new_tokens) return;
    throw UserError(
        "eval.max_new_tokens is required, since the reward scores samples for the held-out "
        "prompts");
  }
  reason = "has no part in train.algorithm: sft, unless it evaluates task.eval_data with a reward";
  const auto is_unused = [](const Option& option) {
    return option.key != "eval.every" && is_among(option.key, {"sampling", "eval", "task.reward"});
  };
  refuse_changes_where(config, is_unused, reason);
  for (const DataSource& source : config.task.data) {
    if (!source.reward.empty()) throw UserError("task.data: a reward {}", reason);
  }
}

void check_algorithm(const Config& config) {
  const Objective objective = config.settled_objective();
  if (!objective.teacher_coef) refuse_changes(config, {"teacher.coef"}, "needs teacher.path");
  if (objective.loss == Loss::kTeacherAlone && objective.teacher_coef.value_or(0) == 0)
    throw UserError("train.algorithm: distill needs teacher.path, and a teacher.coef over 0");
  if (!objective.needs_rewards()) {
    refuse_changes(config,
                   {"train.advantage", "train.ratio", "train.normalization", "train.clip_low",
                    "train.clip_high", "train.max_importance", "train.replace_uniform_groups",
                    "train.overlong_tokens"},
                   "is for learning from a reward, which sft and distill do not do");
  } else if (config.sampling.group_size < kFewestScoredSamples) {
    throw UserError("sampling.group_size must be 2 or more: GRPO compares a prompt's samples");
  }
  if (config.is_supervised()) return check_supervised(config);
  refuse_changes(config, {"task.completion_field"}, "is for train.algorithm: sft");
}

void check_reproducible(const Config& config) {
  refuse_changes(config, {"generation.sglang"},
                 "cannot be used with train.reproducible, since its sums depend on the batch");
  if (config.serving.ranks() > 1)
    throw UserError(
        "generation.tensor_parallel cannot be used with train.reproducible, since the sums over "
        "its GPUs depend on the batch");
  for (const Kernel kernel : config.model.disable_kernels) {
    if (std::ranges::count(kUnrepeatableOnGpus, kernel) > 0) continue;
    throw UserError("model.disable_kernels: train.reproducible needs the kernel {}",
                    name_of(kernel));
  }
}

void check_text(const Config& config) {
  if (config.objective.algorithm == Algorithm::kPpo) {
    throw UserError(
        "train.algorithm: ppo is for control tasks; a language model has no critic here");
  }
  refuse_changes(config, {"control", "eval.episodes", "eval.max_steps"},
                 "needs task.gymnasium or task.builtin=cartpole");
  check_algorithm(config);
  check_rewards(config);
  if (config.gate.reproducible) check_reproducible(config);
  if (config.task.builtin != BuiltinTask::kNone)
    refuse_changes(config, {"sampling.stop"}, "needs text, and task.builtin has only token ids");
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
  if (eval.temperature_given(config.sampling.temperature) == 0)
    refuse_changes(config, {"eval.top_p", "eval.top_k"},
                   "has no effect on greedy decoding. Set eval.temperature or eval.samples");
  if (!within_sampling_limits(eval.samples, config.max_new_tokens(/*held_out=*/true))) {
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
