// Implements `sluice eval`, which scores a checkpoint or a starting model on the held-out data.

#include <fcntl.h>

#include "cli/commands/commands.h"
#include "cli/launcher/scratch_trial.h"
#include "cli/process/console.h"
#include "cli/trials/trial_names.h"
#include "runtime/config/config_reader.h"
#include "runtime/os/json_file.h"
#include "runtime/os/text.h"
#include "watch/samples.h"

namespace sluice {
namespace {

// `free_keys` are the keys or sections that the caller has a use for.
void refuse_what_has_no_effect(const Overrides& overrides,
                               std::initializer_list<const char*> free_keys) {
  for (const std::string& setting : overrides) {
    const std::string key = setting.substr(0, setting.find('='));
    if (is_among(key, {"control.step_timeout", "model.dtype", "model.disable_kernels"}) ||
        is_among(key, free_keys))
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
Config config_for_evaluating(const fs::path& file, Overrides overrides) {
  // A config that is only for evaluating need not say how long to train.
  overrides.insert(overrides.end(), {"eval.every=1", "train.epochs=null", "train.steps=1"});
  Config config = load_config(file, overrides);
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

  for (const std::string& setting : overrides) {
    const std::string key = setting.substr(0, setting.find('='));
    if (is_among(key, {"sampling.temperature", "sampling.top_p", "sampling.top_k"}) &&
        config.eval.temperature_given(config.sampling.temperature) == 0)
      throw UserError("{} has no effect on a greedy evaluation. Set eval.temperature", key);
  }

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

Prepared prepare_trial(ScratchTrial& evaluation, const TrialFolder& source,
                       const Overrides& overrides, const std::string& step) {
  in_utf8(source.root());
  check_format(source);
  ScratchTrial::reads_starting_model(source, step)
      ? refuse_what_has_no_effect(overrides, {"model.path"})
      : refuse_what_has_no_effect(overrides, {});
  return evaluation.prepare_checkpoint(source, step,
                                       config_for_evaluating(source.config(), overrides), {});
}

Prepared prepare_config(ScratchTrial& evaluation, const fs::path& file, const Overrides& overrides,
                        const std::string& step) {
  if (step != "last") throw UserError("--step is for a trial, and {} is a config", file.string());
  refuse_what_has_no_effect(overrides, {"model", "control", "task.data"});
  return evaluation.prepare_model(config_for_evaluating(file, overrides), {});
}

bool names_a_config(const fs::path& name) {
  if (fs::is_directory(name) || fs::is_directory(runs_folder() / name)) return false;
  return fs::exists(name) || name.extension() == ".yaml" || name.extension() == ".yml";
}

// The file is made before the evaluation, so that a bad path costs no time.
std::optional<File> create_samples_file(const fs::path& path) try {
  if (path.empty()) return std::nullopt;
  if (fs::is_regular_file(path) && !fs::is_empty(path))
    throw UserError("--samples: {} exists. Name a new file", path.string());
  return File(path, O_WRONLY | O_CREAT);
} catch (const std::system_error& error) {
  throw UserError("--samples: {}", error.what());
}

}  // namespace

ExitStatus eval_command(const std::string& name, const Overrides& overrides,
                        const std::string& step, const fs::path& samples_file) {
  if (fs::exists(fs::path(name) / "config.json"))
    throw UserError("{0} is a model. Evaluate it with `sluice eval CONFIG model.path={0}`", name);
  ScratchTrial evaluation;
  Prepared prepared = names_a_config(name)
                          ? prepare_config(evaluation, name, overrides, step)
                          : prepare_trial(evaluation, find_trial(name), overrides, step);
  const std::optional<File> samples = create_samples_file(samples_file);
  const Termination termination = evaluation.run(prepared);
  if (termination.ending == Ending::kFailed)
    throw std::runtime_error("the evaluation failed: " + termination.cause);
  if (termination.ending != Ending::kFinished) return ExitStatus::kSignalled;

  const std::int64_t evaluated = prepared.inputs.evaluated_step.value;
  if (samples) {
    for (Json& sample : read_samples(evaluation.folder().eval_samples(Step{}), Step{})) {
      sample["step"] = evaluated;
      samples->write(line_of(sample));
    }
  }
  Json row = Json::parse(real_disk().read_all(evaluation.folder().evaluations()));
  row["step"] = evaluated;
  print(row.dump());
  return row.value("reward", row.value("loss", Json())).is_null() ? ExitStatus::kFailed
                                                                  : ExitStatus::kFinished;
}

}  // namespace sluice
