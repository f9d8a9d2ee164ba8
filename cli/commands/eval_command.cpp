// Implements `sluice eval`. An evaluation runs as a trial of zero steps in a scratch folder, with
// the checkpoint's weights as its starting model.

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/launcher/supervise.h"
#include "cli/process/adapted_model.h"
#include "cli/process/console.h"
#include "cli/process/sglang_actor.h"
#include "cli/trials/export.h"
#include "cli/trials/identity.h"
#include "cli/trials/scratch.h"
#include "cli/trials/trial_claim.h"
#include "cli/trials/trial_names.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "runtime/config/config_reader.h"
#include "runtime/os/json_file.h"
#include "runtime/os/log.h"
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
                        "task.filter", "sampling.group_size"})) {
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
  const Identity identity(source);
  const bool has_adapter = fs::exists(source.adapted_model());
  const bool reads_starting_model = step == "0" || has_adapter;
  refuse_what_has_no_effect(overrides, reads_starting_model);
  Config config = config_for_evaluating(source, overrides);
  StopRequests stop;
  const Scratch scratch(fs::temp_directory_path());
  const OrphanReaper reaper;

  // An adapter is not merged, since in bfloat16 most of its changes would be rounded away.
  const fs::path exported = scratch.path() / "model";
  const Step chosen =
      step == "0" ? Step{} : export_checkpoint(source, step, exported, has_adapter, {}, stop);
  Preparation what{.trial = identity.stored(), .evaluates_only = true};
  what.trial.data_fingerprint.clear();  // The training rows are not read.
  // A LoRA trial loads its starting model and then the adapter. Any other language model is loaded
  // from the export.
  if (has_adapter && identity.names_model(config.model.path)) {
    config.model.path = AdaptedModel::read(source).folder;
  } else if (!reads_starting_model && config.task.traits().trains_language_model) {
    config.model = {.path = exported,
                    .dtype = config.model.dtype,
                    .disable_kernels = config.model.disable_kernels};
  }
  Prepared prepared = prepare(std::move(config), what, stop);
  if (!prepared.config.task.traits().trains_language_model) {
    identity.check_inputs(prepared.config, prepared.inputs);
    if (chosen > Step{}) prepared.inputs.model_folder = exported;
  } else if (reads_starting_model) {
    identity.check_model(prepared.config, prepared.inputs);
    if (chosen > Step{}) prepared.inputs.starting_adapters = exported / kAdapterFile;
  }
  prepared.inputs.evaluates_only = true;
  prepared.inputs.evaluated_step = chosen;

  fs::create_directory(scratch.path() / "trial");
  const TrialClaim claim{TrialFolder(scratch.path() / "trial")};
  const TrialFolder& folder = claim.folder();
  copy_all_but_weights(source.base(), folder.base());
  go_live(prepared, folder);
  log_to(folder.log("supervisor"));
  History history(real_disk(), folder, {Step{}, prepared.inputs.rows()});
  Loggers none;
  const Termination termination =
      supervise(prepared, claim, history, [](const Config&) {}, none, stop);
  release_sglang_servers(prepared.config, stop);
  if (termination.ending == Ending::kFailed)
    throw std::runtime_error("the evaluation failed: " + termination.cause);
  if (termination.ending != Ending::kFinished) return ExitStatus::kSignalled;

  Json row = Json::parse(real_disk().read_all(folder.evaluations()));
  row["step"] = chosen.value;
  print(row.dump());
  return row["reward"].is_null() ? ExitStatus::kFailed : ExitStatus::kFinished;
}

}  // namespace sluice
