// Declares every `sluice` subcommand, with its flags and help text.

#include "cli/commands/command_line.h"

#include <CLI/CLI.hpp>
#include <functional>
#include <map>

#include "actors/config/config.h"
#include "cli/process/console.h"
#include "cli/process/light_actors.h"
#include "runtime/config/config_writer.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

constexpr auto kTrialHelp = "EXPERIMENT/TRIAL, or a trial's folder";

ExitStatus printed(const std::string& text) {
  print(text);
  return ExitStatus::kFinished;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", SLUICE_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Example: sluice init demo && sluice run demo/config.yaml\n\n"
        "TRIAL is EXPERIMENT/TRIAL under $SLUICE_RUNS (default ./runs), or a trial's folder.\n"
        "Exit status: 0 finished or stopped by `stop`, 1 failed, 2 bad input, 75 stopped by a "
        "signal.");
    add_first_steps();
    add_training();
    add_watching();
    add_live_changes();
    add_results();
    group_ = "";  // An empty group hides `actor`, which only Sluice itself runs, from the help.
    add("actor", "", "", [&]() -> ExitStatus { run_light_actor(words_); })
        .add_option("ARGUMENTS", words_)
        ->required();
  }

  ExitStatus run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? ExitStatus::kFinished : ExitStatus::kBadInput;
    }
    if (app_.get_subcommands().empty()) {
      print_error(app_.help());
      return ExitStatus::kBadInput;
    }
    where_.trial = subject_;
    allow_many_descriptors();
    return actions_.at(app_.get_subcommands().front())();
  }

 private:
  using Action = std::function<ExitStatus()>;

  CLI::App& add(const std::string& name, const char* summary, const std::string& example,
                Action action) {
    CLI::App* command = app_.add_subcommand(name, summary)->group(group_);
    command->footer("Example: sluice " + name + (example.empty() ? "" : " " + example));
    actions_[command] = std::move(action);
    return *command;
  }

  CLI::App& with_config(CLI::App& command) {
    command.add_option("CONFIG", subject_, "A YAML file; `sluice keys` lists its keys")->required();
    command.add_option("key=value", words_, "Settings that replace the file's");
    return command;
  }

  CLI::App& with_trial(CLI::App& command) {
    command.add_option("TRIAL", subject_, kTrialHelp)->required();
    return command;
  }

  CLI::App& with_contact(CLI::App& command) {
    command.add_option("--key-file", where_.key_file, "The trial's key, if its folder is not here");
    command.add_option("--discovery", where_.discovery, "The trial's cluster.discovery")
        ->envname("SLUICE_DISCOVERY");
    return command;
  }

  void add_first_steps() {
    group_ = "First steps";
    CLI::App& init =
        add("init", "Write a commented config, with data and a reward that run as they are", "demo",
            [&] { return init_command(subject_, example_); });
    init.add_option("DIR", subject_, "Where to. No file is overwritten")->required();
    init.add_option("--example", example_, "Write the calculator agent or the GSM8K recipe instead")
        ->check(CLI::IsMember({"calculator", "gsm8k_r1"}));
    add("doctor", "Check this installation and machine", "", doctor_command);
    add("keys", "List every config key, with its default", "| grep train",
        [] { return printed(to_reference(Config().options())); });
    add("schema", "Print the JSON Schema of configs, for editors", "> config.schema.json",
        [] { return printed(config_schema()); });
  }

  void add_training() {
    group_ = "Training";
    CLI::App& plan =
        with_config(add("plan", "Say whether a trial fits a machine, and with which settings",
                        "demo/config.yaml --gpus 8x80GB --memory 1TB",
                        [&] { return plan_command(subject_, words_, plan_); }));
    plan.add_option("--gpus", plan_.gpus, "Such as 8x80GB, or 0, if not this machine's");
    plan.add_option("--memory", plan_.memory, "The host's, such as 1TB, if not this machine's");
    plan.add_flag("--json", plan_.json, "Print JSON");
    CLI::App& check =
        with_config(add("check", "Check config, model, data and reward, and cache the downloads",
                        "demo/config.yaml --completion 'It is 85.'",
                        [&] { return check_command(subject_, words_, tried_); }));
    check.add_option_function<std::string>(
        "--completion", [&](const std::string& text) { tried_.completion = text; },
        "Print each reward's score for this text");
    check.add_option("--row", tried_.row, "The row of task.data to score it for, if not row 0")
        ->check(CLI::NonNegativeNumber);
    CLI::App& run = with_config(
        add("run", "Train a model, as a new trial", "demo/config.yaml trial=first train.steps=10",
            [&] { return run_command(subject_, words_, or_resume_, trace_); }));
    run.add_flag("--resume", or_resume_,
                 "If the trial exists, go on with it; if it is finished, exit 0");
    with_trial(add("stop", "Checkpoint a trial, write model/, and end it", "demo/first",
                   [&] { return stop_command(subject_); }));
    CLI::App& resume = with_trial(add("resume", "Continue a trial from its last checkpoint",
                                      "demo/first train.steps=200 rollout.count=2", [&] {
                                        return resume_command(subject_, words_, step_, trace_);
                                      }));
    resume.add_option("key=value", words_,
                      "Changed settings; `sluice keys` shows which may change");
    resume.add_option("--step", step_, "An older checkpoint to go back to, or 0 for the start");
    for (CLI::App* command : {&run, &resume})
      command->add_flag("--trace", trace_,
                        "Write trace.json, a timeline of all actors, for Perfetto");
  }

  void add_watching() {
    group_ = "Watching";
    CLI::App& list =
        add("list", "List the trials", "demo", [&] { return list_command(subject_, json_); });
    list.add_option("EXPERIMENT", subject_, "Only those of this experiment");
    CLI::App& status = with_trial(
        add("status", "Show how far a trial is, what it waits for, and what keeps it from learning",
            "demo/first --json", [&] { return status_command(subject_, json_); }));
    CLI::App& samples = with_trial(add(
        "samples", "Show a group's completions, with each reward and the advantages",
        "demo/first --step 3", [&] { return samples_command(subject_, step_, held_out_, json_); }));
    samples.add_option("--step", step_, "The step, or last (the default)");
    samples.add_flag("--eval", held_out_, "Show the held-out completions of an evaluation");
    for (CLI::App* command : {&list, &status, &samples})
      command->add_flag("--json", json_, "Print JSON");
    CLI::App& report =
        add("report", "Write one HTML page of curves, times, restarts and samples",
            "demo/first demo/second -o both.html", [&] { return report_command(words_, page_); });
    report.add_option("NAME", words_, "Experiments or trials, by name or folder")->required();
    report.add_option("-o,--output", page_, "The file, if not report.html");
  }

  void add_live_changes() {
    group_ = "Changing a live trial";
    with_contact(
        with_trial(add("scale", "Change a live trial's number of rollout actors or servers",
                       "demo/first rollout=8 generation=2",
                       [&] { return scale_command(where_, words_); })))
        .add_option("role=count", words_, "rollout=N, generation=N or both; 0 pauses training")
        ->required();
    with_contact(with_trial(add("set", "Change a live trial's routing or concurrency",
                                "demo/first rollout.max_concurrent=16",
                                [&] { return set_command(where_, words_); })))
        .add_option("key=value", words_, "generation.routing or rollout.max_concurrent")
        ->required();
    CLI::App& agent =
        with_contact(add("agent", "Offer this host to a trial",
                         "--join 10.0.0.1:7100 --key-file key --resources fast_disk=1",
                         [&] { return agent_command(where_, agent_); }));
    agent.add_option("TRIAL", subject_, kTrialHelp);
    agent.add_option("--join", where_.address, "The trial's HOST:PORT, in place of TRIAL");
    agent.add_option("--name", agent_.name, "This host's name in the trial");
    agent.add_option("--cpus", agent_.cpus, "How many to offer, if not all");
    agent.add_option("--gpus", agent_.gpus, "How many to offer, if not all that are visible");
    agent.add_option("--memory", agent_.memory, "How much to offer, such as 16GiB, if not all");
    agent.add_option("--resources", agent_.resources, "Named resources: a=1,b=2")->delimiter(',');
    agent.add_option("--address", agent_.address,
                     "Its address or interface, if not the one towards the trial");
    agent.add_option("--folder", agent_.folder,
                     "Where to keep the trial's files, if not in $TMPDIR");
    agent.add_option("--wait", agent_.wait, "How long to try to reach the trial (10m)");
  }

  void add_results() {
    group_ = "Results";
    CLI::App& eval =
        add("eval", "Evaluate a checkpoint or a config's model, and print the result as JSON",
            "demo/first --step best eval.samples=8",
            [&] { return eval_command(subject_, words_, step_, target_); });
    eval.add_option("NAME", subject_, "A trial, or a config file")->required();
    eval.add_option("--samples", target_, "Write the completions to this JSONL file");
    eval.add_option("key=value", words_, "Settings that replace those given, for this evaluation");
    eval.add_option("--step", step_,
                    "The checkpoint's step, last (the default), best, or 0 for the start");
    CLI::App& serve = add("serve", "Give a model the OpenAI and Anthropic APIs",
                          "demo/first --step best --port 8000",
                          [&] { return serve_command(subject_, words_, step_, serve_); });
    serve.add_option("NAME", subject_, "A trial, or a model's folder or hub id")->required();
    serve.add_option("key=value", words_, "Settings such as sampling.temperature or model.dtype");
    serve.add_option("--step", step_,
                     "The checkpoint's step, last (the default), best, or 0 for the start");
    serve.add_option("--port", serve_.port, "The port, if not 8000; 0 takes any free one")
        ->check(CLI::Range(0, 65535));
    serve.add_option("--host", serve_.host,
                     "The address, if not 127.0.0.1. Beyond loopback, set SLUICE_API_KEY");
    CLI::App& copy =
        with_trial(add("export", "Write a checkpoint's model, with its tokenizer",
                       "demo/first my-model --step best",
                       [&] { return export_command(subject_, target_, step_, adapter_, dtype_); }));
    copy.add_option("DIR", target_, "A new or empty folder")->required();
    copy.add_option("--step", step_, "The checkpoint's step, last (the default) or best");
    copy.add_option("--dtype", dtype_, "Store the weights as bfloat16, float16 or float32");
    copy.add_flag("--adapter", adapter_,
                  "Write a LoRA trial's adapter for PEFT, not the merged model");
  }

  CLI::App app_{
      "Sluice trains language models and control policies by asynchronous reinforcement learning.",
      "sluice"};
  std::map<const CLI::App*, Action> actions_;
  std::string group_;  // The help heading for the commands that are being added.

  // Only one subcommand runs, so they all parse into these fields. subject_ is the first positional
  // argument, such as a config or a trial, and words_ is a list of positional arguments.
  std::string subject_;
  std::vector<std::string> words_;
  std::string step_ = "last";
  std::string target_;
  std::string page_ = "report.html";
  TrialLocator where_;
  AgentFlags agent_;
  PlanFlags plan_;
  ServeFlags serve_;
  bool or_resume_ = false;
  bool trace_ = false;
  bool json_ = false;
  bool held_out_ = false;
  std::string example_;
  TriedSample tried_;
  std::string dtype_;
  bool adapter_ = false;
};

}  // namespace

ExitStatus dispatch(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace sluice
