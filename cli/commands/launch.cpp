// Implements `sluice run`, `resume` and `check`. The first two make this process the trial's
// launcher, which starts and watches all the other processes.

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "actors/protocol/names.h"
#include "cli/commands/commands.h"
#include "cli/launcher/local_processes.h"
#include "cli/launcher/open_loggers.h"
#include "cli/launcher/prepare.h"
#include "cli/launcher/shutdown.h"
#include "cli/launcher/supervise.h"
#include "cli/process/adapted_model.h"
#include "cli/process/console.h"
#include "cli/process/sglang_actor.h"
#include "cli/trials/identity.h"
#include "cli/trials/scratch.h"
#include "cli/trials/status_json.h"
#include "cli/trials/trial_claim.h"
#include "cli/trials/trial_names.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "runtime/base/errors.h"
#include "runtime/cluster/slurm_nodes.h"
#include "runtime/config/config_writer.h"
#include "runtime/os/log.h"
#include "runtime/os/process.h"
#include "trial/state.h"

namespace sluice {
namespace {

enum class ConfigSource : std::uint8_t { kUsersFile, kTrial };

// Makes the paths of the files that the trial itself keeps relative, so that its folder can move.
Config with_relative_paths(Config config, const TrialFolder& folder) {
  std::vector<std::string*> paths = config.task.functions();
  for (DataSources* sources : {&config.task.data, &config.task.eval_data}) {
    for (DataSource& source : *sources) paths.push_back(&source.path);
  }
  const std::string given = fs::weakly_canonical(folder.given()) / "";
  for (std::string* path : paths) {
    if (path->starts_with(given)) path->replace(0, given.size(), folder.given().filename() / "");
  }
  return config;
}

// One launch of a trial, from claiming its folder to shutting down. A resume that is refused
// changes nothing in the trial.
class Launch {
 public:
  Launch(TrialFolder folder, bool trace) : trace_(trace), claim_(std::move(folder)) {
    stop_.watch(folder_.stop_request());
  }

  [[nodiscard]] bool trial_exists() const {
    return fs::exists(folder_.config()) || fs::exists(folder_.state());
  }

  // Requeues this Slurm job if Slurm's time-limit warning, SIGUSR1, stopped the trial. Use this
  // only for a command that continues where it left off when it is run again. The requeue ends this
  // process.
  [[nodiscard]] ExitStatus requeue_if_warned(ExitStatus status) const {
    try {
      if (status == ExitStatus::kSignalled && stop_.first_signal() == SIGUSR1) requeue_own_job();
    } catch (const std::runtime_error& error) {
      print_error(fmt::format("warning: the job was not queued again: {}", error.what()));
    }
    return status;
  }

  ExitStatus start(Config config) {
    config.trial = folder_.root().filename();
    for (const fs::path& kept : {folder_.start(), folder_.teacher()}) fs::remove_all(kept);
    Prepared prepared = check(std::move(config), {});
    fs::remove(folder_.adapted_model());
    write_base(prepared, folder_);
    real_disk().replace(folder_.format(), fmt::format("{{\"format\": {}}}\n", kTrialFormat));
    // Syncing the two parent folders makes the names of a new trial and experiment durable.
    for (const char* above : {"..", "../.."}) real_disk().sync(folder_.root() / above);
    return train(prepared, Identity(), std::nullopt);
  }

  // If `back_to` is given, the trial resumes from that checkpoint, and newer checkpoints are set
  // aside.
  ExitStatus resume(Config config, ConfigSource source, std::optional<Step> back_to) {
    check_format(folder_);
    Identity identity(folder_);
    if (source == ConfigSource::kUsersFile) {
      for (const std::string& change : identity.keep_live_changes(config))
        print(fmt::format(
            "kept    {}, from `sluice scale` or `sluice set`. `sluice resume` takes another value",
            change));
    }
    identity.check_settings(config);
    const TrialState state = read_state(real_disk(), folder_);
    const Step checkpoint = back_to.value_or(store_.newest());
    const auto has_nothing_to_do = [&](const GateOptions& gate) {
      if (stopped_early(state))
        return !back_to && identity.has_target(gate.stop_at_reward) && has_finished(state, {});
      return !back_to && gate.steps && has_finished(state, gate.last_step());
    };
    if (has_nothing_to_do(config.gate)) return say_finished(state);

    // The starting model is read only if it is needed: to start from, as the KL reference, under a
    // LoRA adapter, or to check that a new model.path names the same model.
    const bool starting_model = checkpoint == Step{} || config.objective.kl_coef > 0 ||
                                config.model.lora_rank || !identity.names_model(config.model.path);
    Prepared prepared =
        check(config, {.trial = identity.stored(), .starting_model = starting_model});
    identity.check_inputs(prepared.config, prepared.inputs);
    // The check is repeated, because train.epochs has only now been converted to a number of steps.
    if (has_nothing_to_do(prepared.config.gate)) return say_finished(state);
    if (prepared.config.gate.last_step() < checkpoint) {
      throw UserError("train.steps: the trial has trained {} steps already", checkpoint.value);
    }
    if (back_to) {
      check_whole(*back_to, prepared.inputs);
    } else if (checkpoint == Step{} && state.checkpoint > Step{}) {
      throw UserError(
          "{0} has trained {1} steps, but its checkpoints are gone. Put one back, start a new "
          "trial "
          "from its model/, or erase its history with `sluice resume {0} --step 0`",
          folder_.name(), state.checkpoint.value);
    }
    return train(prepared, std::move(identity), back_to);
  }

 private:
  void show_wait(const char* what, Step last_step) const {
    publish_status(folder_, {store_.newest(), {what, kSupervisor}}, last_step);
  }

  Prepared check(Config config, Preparation what) {
    what.folder = folder_.root();
    show_wait("the model, data and reward to be checked", {config.gate.steps.value_or(0)});
    standbys_ = start_standbys(config, folder_);
    return prepare(std::move(config), what, stop_);
  }

  // People remove a finished trial's checkpoints to save space, and the trial still counts as
  // finished. A trial that has lost only its model/ is launched, which writes model/ again.
  [[nodiscard]] bool has_finished(const TrialState& state, Step last_step) const {
    return state.phase == Phase::kFinished && last_step <= state.last_step &&
           (fs::exists(folder_.model() / kWeightsFile) || store_.newest() == Step{});
  }

  // Returns whether the trial finished before its last step, by reaching train.stop_at_reward.
  static bool stopped_early(const TrialState& state) {
    return state.phase == Phase::kFinished && state.checkpoint > Step{} &&
           state.checkpoint < state.last_step;
  }

  [[nodiscard]] ExitStatus say_finished(const TrialState& state) const {
    if (stopped_early(state)) {
      print(
          fmt::format("{} reached train.stop_at_reward at step {}, so nothing was changed. A "
                      "higher one, or null, extends it.",
                      folder_.name(), state.checkpoint.value));
      return ExitStatus::kFinished;
    }
    print(fmt::format(
        "{} has finished its {} steps, so nothing was changed. A higher train.steps extends it.",
        folder_.name(), state.last_step.value));
    return ExitStatus::kFinished;
  }

  void check_whole(Step step, const Inputs& inputs) const {
    if (step == Step{}) return;
    try {
      static_cast<void>(store_.read(step, inputs.rows()));
      store_.check_tensors(step);
    } catch (const Damaged& error) {
      throw UserError("--step {}: {}", step.value, error.what());
    }
  }

  // A lack of disk space is only a warning: the trial may end before it has that many checkpoints,
  // or the user may free space meanwhile.
  void warn_of_little_room(const Prepared& prepared) const {
    const auto more = prepared.config.most_checkpoints() - std::ssize(store_.steps());
    const double each =
        static_cast<double>(prepared.trained_parameters * kTensorFiles.size() * 4) / 1e9;
    const double free = static_cast<double>(fs::space(folder_.root()).available) / 1e9;
    if (static_cast<double>(more) * each <= free) return;
    print_error(
        fmt::format("warning: a checkpoint takes {:.3g} GB, the checkpoints to keep need room for "
                    "{} more, and {:.3g} "
                    "GB are free",
                    each, more, free));
  }

  ExitStatus train(Prepared& prepared, Identity identity, std::optional<Step> back_to) {
    const Config& config = prepared.stored;
    prepared.inputs.trace = trace_;
    go_live(prepared, folder_);
    const std::vector<std::string> changes = identity.changes(config, prepared.inputs);
    identity.note_launch(config, prepared.inputs, back_to.value_or(store_.newest()));
    const auto store = [&](Config settings) {
      identity.note_live_change(settings);
      identity.write(folder_);
      real_disk().replace(folder_.config(),
                          to_yaml(with_relative_paths(std::move(settings), folder_).options()));
    };
    if (const auto lora_config = prepared.config.model.lora_config()) {
      AdaptedModel{*lora_config, prepared.adapted_name, prepared.inputs.model_folder,
                   prepared.inputs.model_fingerprint}
          .write(folder_);
    }
    if (config.task.traits().trains_language_model)
      declare_end_tokens(folder_.base(), prepared.inputs.end_tokens);
    store(config);
    log_to(folder_.log(kSupervisor));
    print(fmt::format("trial   {}\n{}", folder_.root().string(), prepared.description));
    for (const std::string& change : changes) {
      spdlog::info("changed: {}", change);
      print("changed " + change);
    }
    warn_of_little_room(prepared);

    History history(real_disk(), folder_,
                    {config.gate.last_step(), prepared.inputs.rows(), config.checkpoint.keep,
                     back_to, config.checkpoint.keep_best, identity.eval_revision()});
    Loggers loggers = open_loggers(config, folder_);
    const Termination termination =
        supervise(prepared, claim_, history, store, loggers, stop_, std::move(standbys_));
    if (!claim_.has_moved()) {
      store_.sweep();
      show_wait("model/ to be written", config.gate.last_step());
    }
    const Ending ending = claim_.has_moved()
                              ? say_that_it_has_moved(claim_, history)
                              : shut_down(folder_, history, termination, start_, stop_);
    release_sglang_servers(config, stop_);
    if (stop_.at_once()) return exit_status(ending);
    if (trace_) write_trace(folder_);
    loggers.tell([&](Logger& logger) {
      logger.finish(ending == Ending::kFailed, [&] { return stop_.poll_at_once(); });
    });
    show_warnings(loggers);
    return exit_status(ending);
  }

  bool trace_;
  Instant start_ = std::chrono::steady_clock::now();
  StopRequests stop_;
  TrialClaim claim_;
  OrphanReaper reaper_;
  Standbys standbys_;
  const TrialFolder& folder_ = claim_.folder();
  CheckpointStore store_{real_disk(), folder_.checkpoints()};
};

// Adapts a resume's overrides to the stored config, which has train.steps even if the user gave
// train.epochs.
Overrides for_stored_config(Overrides overrides) {
  const auto sets = [&](const char* start) {
    return std::ranges::any_of(overrides,
                               [&](const auto& text) { return text.starts_with(start); });
  };
  if (sets("experiment=") || sets("trial=")) {
    throw UserError("experiment and trial cannot change on a resume. Rename or copy the folder");
  }
  if (sets("train.epochs=")) overrides.insert(overrides.begin(), "train.steps=null");
  return overrides;
}

}  // namespace

ExitStatus exit_status(Ending ending) {
  if (ending == Ending::kFailed) return ExitStatus::kFailed;
  return ending == Ending::kSignalled ? ExitStatus::kSignalled : ExitStatus::kFinished;
}

ExitStatus run_command(const fs::path& config_file, const Overrides& overrides, bool or_resume,
                       bool trace) {
  const Config config = load_config(config_file, overrides);
  if (or_resume && config.trial.empty()) {
    throw UserError("--resume needs the trial's name: set `trial` in the file, or trial=NAME");
  }
  const TrialFolder folder = make_trial_folder(config.experiment, config.trial);
  Launch launch(folder, trace);
  if (or_resume) {
    return launch.requeue_if_warned(
        launch.trial_exists() ? launch.resume(config, ConfigSource::kUsersFile, std::nullopt)
                              : launch.start(config));
  }
  if (!launch.trial_exists()) return launch.start(config);
  throw UserError(
      "the trial {} exists. Go on with it by adding --resume, or name a new one with trial=NAME",
      folder.root().string());
}

ExitStatus resume_command(const std::string& trial, const Overrides& overrides,
                          const std::string& step, bool trace) {
  const TrialFolder folder = find_trial(trial);
  Launch launch(folder, trace);
  check_format(folder);
  std::optional<Step> back_to;
  if (step != "last") back_to = step == "0" ? Step{} : find_checkpoint(folder, step);
  const ExitStatus status = launch.resume(
      load_config(folder.config(), for_stored_config(overrides)), ConfigSource::kTrial, back_to);
  return back_to ? status : launch.requeue_if_warned(status);
}

ExitStatus check_command(const fs::path& config_file, const Overrides& overrides,
                         const TriedSample& tried) {
  Config config = load_config(config_file, overrides);
  if ((tried.completion || tried.row) && config.task.kind() != TaskKind::kText)
    throw UserError("--completion and --row are for a task with task.data");
  // A bad token file is an error here, although a run would only warn.
  static_cast<void>(config.log.prometheus_token());
  StopRequests stop;
  const OrphanReaper reaper;
  const Scratch scratch(fs::temp_directory_path());
  const Prepared prepared =
      prepare(std::move(config), {.tried = tried, .folder = scratch.path()}, stop);
  print(prepared.description);
  print(
      prepared.unchecked.empty()
          ? fmt::format("{} is ready to run.", config_file.string())
          : fmt::format(
                "{} has passed these checks. Whether it fits in memory was not checked, since {}.",
                config_file.string(), prepared.unchecked));
  return ExitStatus::kFinished;
}

}  // namespace sluice
