// Implements `sluice eval`, which scores a checkpoint on the held-out data.

#include "cli/commands/commands.h"
#include "cli/launcher/scratch_trial.h"
#include "cli/process/console.h"
#include "cli/trials/trial_names.h"
#include "runtime/config/config_reader.h"
#include "runtime/os/json_file.h"
#include "runtime/os/text.h"

namespace sluice {
namespace {

void refuse_what_has_no_effect(const Overrides& overrides, bool reads_starting_model) {
  for (const std::string& setting : overrides) {
    const std::string key = setting.substr(0, setting.find('='));
    if (key == "control.step_timeout" || key == "model.dtype" || key == "model.disable_kernels" ||
        (key == "model.path" && reads_starting_model))
      continue;
    if (!is_among(key, {"log", "experiment", "trial", "model", "control", "train", "checkpoint",
                        "cluster", "eval.every", "task.data", "task.data_split", "task.shuffle",
                        "task.filter", "sampling.group_size", "teacher"})) {
      continue;
    }
    throw UserError(
        "{} has no part in an evaluation, whose prompts are task.eval_data and whose samples are "
        "eval.samples",
        key);
  }
}

// The evaluation runs on this machine, with a plan of its own, unless `overrides` say otherwise.
Config config_for_evaluating(const TrialFolder& trial, Overrides overrides) {
  overrides.emplace_back("eval.every=1");
  Config config = load_config(trial.config(), overrides);
  config.cluster = ClusterOptions();
  config.rollout_count = 1;
  config.learner.count.reset();
  config.rollout_max_count.reset();
  config.rollout_needs = {{}, config.rollout_needs.gpus, {}, {}};
  config.generation_needs = config.learner_needs = {};
  config.transport = Transport::kAuto;
  if (config.task.traits().trains_language_model) {
    config.learner = {.replay_routing = false};
    config.generation_count.reset();
    config.serving = {};
  }
  config.sglang.clear();  // A running trial may be using those SGLang servers.
  read_overrides(config.options(), overrides);

  TaskOptions& task = config.task;
  // No training rows are needed, so the held-out data stands in for them.
  if (!task.data.empty()) {
    task.complete_sources();
    task.data = task.eval_data;
    task.data_split = task.eval_split;
  }
  task.filter.clear();
  config.objective.kl_coef = 0;
  return config;
}

}  // namespace

ExitStatus eval_command(const std::string& trial, const Overrides& overrides,
                        const std::string& step) {
  const TrialFolder source = find_trial(trial);
  in_utf8(source.root());
  check_format(source);
  refuse_what_has_no_effect(overrides, ScratchTrial::reads_starting_model(source, step));
  Config config = config_for_evaluating(source, overrides);
  ScratchTrial evaluation;
  Prepared prepared = evaluation.prepare_checkpoint(source, step, std::move(config), {});
  const Termination termination = evaluation.run(prepared);
  if (termination.ending == Ending::kFailed)
    throw std::runtime_error("the evaluation failed: " + termination.cause);
  if (termination.ending != Ending::kFinished) return ExitStatus::kSignalled;

  Json row = Json::parse(real_disk().read_all(evaluation.folder().evaluations()));
  row["step"] = prepared.inputs.evaluated_step.value;
  print(row.dump());
  return row.value("reward", row.value("loss", Json())).is_null() ? ExitStatus::kFailed
                                                                  : ExitStatus::kFinished;
}

}  // namespace sluice
