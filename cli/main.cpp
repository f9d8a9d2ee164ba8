// sluice: the command that users type. It never loads LibTorch.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <string>
#include <vector>

#include "actors/config.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/light_actors.h"
#include "cli/stop_requests.h"
#include "runtime/config_writer.h"
#include "runtime/errors.h"
#include "runtime/machine.h"

namespace sluice {
namespace {

ExitStatus dispatch(int argc, char** argv) {
  CLI::App app(
      "Sluice trains language models and control policies by asynchronous reinforcement learning.",
      "sluice");
  app.set_version_flag("--version", SLUICE_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "TRIAL is EXPERIMENT/TRIAL under $SLUICE_RUNS (default ./runs), or a trial's folder.\n"
      "Exit status: 0 finished or stopped by `stop`, 1 failed, 2 bad input, 75 stopped by a "
      "signal.");

  std::string subject;
  std::vector<std::string> words;
  bool json = false;
  const auto add = [&](const char* name, const char* summary, const char* what, const char* help) {
    CLI::App* command = app.add_subcommand(name, summary);
    command->add_option(what, subject, help)->required();
    return command;
  };
  const auto add_config_command = [&](const std::string& name, const char* summary) {
    CLI::App* command =
        add(name.c_str(), summary, "CONFIG", "A YAML file; `sluice keys` lists its keys");
    command->add_option("key=value", words, "Settings that replace the file's");
    command->footer("Example: sluice " + name + " configs/addition.yaml train.steps=10 seed=2");
    return command;
  };
  const auto add_trial_command = [&](const char* name, const char* summary) {
    return add(name, summary, "TRIAL", "EXPERIMENT/TRIAL, or a trial's folder");
  };

  bool or_resume = false;
  std::string step = "last";
  CLI::App* run = add_config_command("run", "Train a model, as a new trial");
  run->add_flag("--resume", or_resume,
                "If the trial exists, go on with it; if it is finished, exit 0");
  const CLI::App* check =
      add_config_command("check", "Check config, model, data and reward, and cache the downloads");
  CLI::App* resume = add_trial_command("resume", "Go on from a trial's last checkpoint");
  resume->add_option("key=value", words, "Changed settings; `sluice keys` shows which are free");
  resume->add_option("--step", step, "An older checkpoint to go back to, or 0 for the start");
  resume->footer("Example: sluice resume addition/first train.steps=200 rollout.count=2");
  bool trace = false;
  for (CLI::App* command : {run, resume}) {
    command->add_flag("--trace", trace, "Write trace.json, a timeline of all actors, for Perfetto");
  }

  CLI::App* list = app.add_subcommand("list", "List the trials");
  list->add_option("EXPERIMENT", subject, "Only those of this experiment");
  CLI::App* status = add_trial_command("status", "Show how far a trial is, and what it waits for");
  for (CLI::App* command : {list, status}) command->add_flag("--json", json, "Print JSON");
  const CLI::App* stop = add_trial_command("stop", "Checkpoint a trial, write model/, and end it");

  Whereabouts where;
  const auto add_contact_options = [&](CLI::App* command) {
    command->add_option("--key-file", where.key_file, "The trial's key, if its folder is not here");
    command->add_option("--discovery", where.discovery, "The trial's cluster.discovery")
        ->envname("SLUICE_DISCOVERY");
    return command;
  };
  CLI::App* scale =
      add_contact_options(add_trial_command("scale", "Add or drain a live trial's actors"));
  scale->add_option("role=count", words, "rollout=N, generation=N or both; 0 pauses training")
      ->required();
  scale->footer("Example: sluice scale addition/first rollout=8 generation=2");
  CLI::App* set =
      add_contact_options(add_trial_command("set", "Change a live trial's routing or concurrency"));
  set->add_option("key=value", words, "generation.routing or rollout.max_concurrent")->required();
  set->footer("Example: sluice set addition/first rollout.max_concurrent=16");

  AgentFlags flags;
  CLI::App* agent = add_contact_options(app.add_subcommand("agent", "Offer this host to a trial"));
  agent->add_option("TRIAL", subject, "EXPERIMENT/TRIAL, or a trial's folder");
  agent->add_option("--join", where.address, "The trial's HOST:PORT, in place of TRIAL");
  agent->add_option("--name", flags.name, "This host's name in the trial");
  agent->add_option("--cpus", flags.cpus, "How many to offer, if not all");
  agent->add_option("--gpus", flags.gpus, "How many to offer, if not all that are visible");
  agent->add_option("--memory", flags.memory, "How much to offer, such as 16GiB, if not all");
  agent->add_option("--resources", flags.resources, "Named resources: a=1,b=2")->delimiter(',');
  agent->add_option("--address", flags.address,
                    "Its address or interface, if not the one towards the trial");
  agent->add_option("--folder", flags.folder, "Where to keep the trial's files, if not in $TMPDIR");
  agent->add_option("--wait", flags.wait, "How long to try to reach the trial (10m)");
  agent->footer(
      "Example: sluice agent --join 10.0.0.1:7100 --key-file key --resources fast_disk=1");

  CLI::App* eval = add_trial_command("eval", "Evaluate a checkpoint, and print the result as JSON");
  eval->add_option("key=value", words, "Settings that replace the trial's, for this evaluation");
  eval->add_option("--step", step, "The checkpoint's step, last, best, or 0 for the start");
  eval->footer("Example: sluice eval addition/first --step best eval.samples=8");

  std::string target;
  CLI::App* copy = add_trial_command("export", "Write a checkpoint's model, with its tokenizer");
  copy->add_option("DIR", target, "A new or empty folder")->required();
  copy->add_option("--step", step, "The checkpoint's step, last or best");
  bool adapter = false;
  copy->add_flag("--adapter", adapter,
                 "Write a LoRA trial's adapter for PEFT, not the merged model");
  const CLI::App* keys = app.add_subcommand("keys", "List every config key, with its default");

  CLI::App* actor = app.add_subcommand("actor")->group("");  // For the supervisor; not listed.
  actor->add_option("ARGUMENTS", words)->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::kFinished : ExitStatus::kBadInput;
  }
  where.trial = subject;
  allow_many_descriptors();
  if (scale->parsed()) return scale_command(where, words);
  if (set->parsed()) return set_command(where, words);
  if (agent->parsed()) return agent_command(where, flags);
  if (run->parsed()) return run_command(subject, words, or_resume, trace);
  if (check->parsed()) return check_command(subject, words);
  if (resume->parsed()) return resume_command(subject, words, step, trace);
  if (list->parsed()) return list_command(subject, json);
  if (status->parsed()) return status_command(subject, json);
  if (stop->parsed()) return stop_command(subject);
  if (eval->parsed()) return eval_command(subject, words, step);
  if (copy->parsed()) return export_command(subject, target, step, adapter);
  if (actor->parsed()) run_light_actor(words);
  if (keys->parsed()) {
    print(to_reference(Config().options()));
    return ExitStatus::kFinished;
  }
  print_error(app.help());
  return ExitStatus::kBadInput;
}

ExitStatus dispatch_and_report(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const Interrupted& interruption) {
    print_error("Stopped before training began.");
    return exit_status(interruption.ending);
  } catch (const UserError& error) {
    print_error(std::string("sluice: ") + error.what());
    return ExitStatus::kBadInput;
  } catch (const std::exception& error) {
    print_error(std::string("sluice: ") + error.what());
    return ExitStatus::kFailed;
  }
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  return static_cast<int>(sluice::dispatch_and_report(argc, argv));
}
