#include "cli/launcher/scratch_trial.h"

#include "cli/launcher/supervise.h"
#include "cli/process/adapted_model.h"
#include "cli/process/sglang_actor.h"
#include "cli/trials/export.h"
#include "cli/trials/identity.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "runtime/os/log.h"

namespace sluice {
namespace {

TrialFolder new_folder_in(const Scratch& scratch) {
  fs::create_directory(scratch.path() / "trial");
  return TrialFolder(scratch.path() / "trial");
}

}  // namespace

ScratchTrial::ScratchTrial()
    : scratch_(fs::temp_directory_path()), claim_(new_folder_in(scratch_)) {}

bool ScratchTrial::reads_starting_model(const TrialFolder& source, const std::string& step) {
  return step == "0" || fs::exists(source.adapted_model());
}

Prepared ScratchTrial::prepare_checkpoint(const TrialFolder& source, const std::string& step,
                                          Config config, Preparation what) {
  const Identity identity(source);
  const bool has_adapter = fs::exists(source.adapted_model());
  const bool reads_start = reads_starting_model(source, step);
  // An adapter is not merged, since in bfloat16 most of its changes would be rounded away.
  const fs::path exported = scratch_.path() / "model";
  const Step chosen =
      step == "0" ? Step{} : export_checkpoint(source, step, exported, has_adapter, {}, stop_);
  what.trial = identity.stored();
  what.trial.data_fingerprint.clear();  // The training rows are not read.
  what.evaluates_only = true;
  // A LoRA trial loads its starting model and then the adapter. Any other language model is loaded
  // from the export.
  const bool has_own_start = reads_start && fs::exists(source.start());
  what.folder = has_own_start ? source.root() : folder().root();
  if (has_adapter && identity.names_model(config.model.path)) {
    const AdaptedModel adapted = AdaptedModel::read(source);
    if (!has_own_start) config.model.path = adapted.folder;
    config.model.set_lora_config(adapted.lora_config);
  } else if (!reads_start && config.task.traits().trains_language_model) {
    config.model = {.path = exported,
                    .dtype = config.model.dtype,
                    .disable_kernels = config.model.disable_kernels};
  }
  Prepared prepared = prepare(std::move(config), what, stop_);
  if (!prepared.config.task.traits().trains_language_model) {
    identity.check_inputs(prepared.config, prepared.inputs);
    if (chosen > Step{}) prepared.inputs.model_folder = exported;
  } else if (reads_start) {
    identity.check_model(prepared.config, prepared.inputs);
    if (chosen > Step{}) prepared.inputs.starting_adapters = exported / kAdapterFile;
  }
  prepared.inputs.evaluated_step = chosen;
  copy_all_but_weights(source.base(), folder().base());
  return prepared;
}

Prepared ScratchTrial::prepare_model(Config config, Preparation what) {
  what.evaluates_only = true;
  what.folder = folder().root();
  Prepared prepared = prepare(std::move(config), what, stop_);
  write_base(prepared, folder());
  return prepared;
}

Termination ScratchTrial::run(Prepared& prepared) {
  go_live(prepared, folder());
  log_to(folder().log("supervisor"));
  History history(real_disk(), folder(), {Step{}, prepared.inputs.rows()});
  Loggers none;
  const Termination termination =
      supervise(prepared, claim_, history, [](const Config&) {}, none, stop_);
  release_sglang_servers(prepared.config, stop_);
  return termination;
}

}  // namespace sluice
