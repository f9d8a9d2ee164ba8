// Connects the supervisor to real processes, sockets, signals and the console, and runs its event
// loop.

#include "cli/launcher/supervise.h"

#include "actors/protocol/names.h"
#include "cli/launcher/control_endpoint.h"
#include "cli/launcher/host_facts.h"
#include "cli/launcher/local_processes.h"
#include "cli/launcher/nodes.h"
#include "cli/launcher/open_loggers.h"
#include "cli/process/console.h"
#include "cli/trials/status_json.h"
#include "runtime/actor/loop.h"
#include "runtime/config/config_writer.h"
#include "runtime/os/log.h"
#include "runtime/os/machine.h"
#include "runtime/os/text.h"
#include "runtime/wire/serialize.h"
#include "trial/restarts.h"
#include "watch/diagnosis.h"

namespace sluice {
namespace {

using SupervisorLoop = Loop<Message, Supervisor>;

// After an error, the launcher tries to write a checkpoint. This limit ends the attempt if the
// error keeps recurring.
constexpr int kMaxErrorsWhileSaving = 100;

std::string describe_endpoint(const ServeSettings& serving, const Prepared& prepared) {
  const bool is_ipv6 = serving.host.find(':') != std::string::npos;
  const std::string url =
      fmt::format("http://{}:{}", is_ipv6 ? "[" + serving.host + "]" : serving.host, serving.port);
  return fmt::format(
      "Serving {} with a context of {} tokens. Ctrl-C ends it.\n"
      "Unless a request sets them, the temperature is {} and an answer {}.\n"
      "OPENAI_BASE_URL={}/v1\nANTHROPIC_BASE_URL={}",
      serving.model, prepared.inputs.max_prompt_tokens + 1, prepared.config.sampling.temperature,
      serving.max_new_tokens ? fmt::format("has up to {} tokens", *serving.max_new_tokens)
                             : "may fill the context",
      url, url);
}

class LocalReporter final : public Reporter {
 public:
  LocalReporter(const Prepared& prepared, TrialFolder folder, Loggers& loggers)
      : folder_(std::move(folder)),
        last_step_(prepared.inputs.last_step(prepared.config.gate)),
        console_(last_step_),
        loggers_(loggers),
        settings_(to_texts(Config(prepared.stored).options())),
        reward_since_(prepared.inputs.evaluates_only ? Step{} : Identity(folder_).reward_since()) {
    if (const auto& serving = prepared.inputs.serving)
      console_.show_when_running(describe_endpoint(*serving, prepared));
  }

  void show_step(const StepRecord& step) override {
    console_.show_step(step);
    trend_.add_step(step.step, step.summary.metrics);
    show_new_diagnoses();
    loggers_.tell(
        [&](Logger& logger) { logger.add(Series::kTrain, step.step, step.summary.metrics); });
  }

  void show_evaluation(const EvalRow& row) override {
    console_.show_evaluation(row);
    trend_.add_evaluation(row);
    show_new_diagnoses();
    loggers_.tell([&](Logger& logger) { logger.add(Series::kEval, row.step, row.metrics); });
  }

  void show_status(const Status& status, Instant now) override {
    loggers_.tell([&](Logger& logger) { logger.show(status); });
    show_warnings(loggers_);
    console_.show_status(status, now);
    publish_status(folder_, status, last_step_);
  }

  void show_rewind() override {
    trend_ = LearningTrend(folder_, reward_since_);
    loggers_.tell(&Logger::start_over);
  }

  // Repeats the diagnoses that still hold, since their first showing may have scrolled away.
  void show_last_diagnoses() {
    std::erase_if(diagnosed_, [&](const auto& entry) { return entry.second < trend_.last_step(); });
    show_new_diagnoses();
  }

  void note_restart(Step reached, const std::string& text) override {
    record_restart(folder_, reached, text);
    note(text);
  }

  void note(const std::string& text) override {
    spdlog::info("{}", printable(text));
    print_note(text);
  }

  void warn(const std::string& text) override {
    spdlog::warn("{}", printable(text));
    console_.warn(text);
  }
  void append_log(const LogText& log) override try {
    open_log(folder_.log(fs::path(log.actor).filename())).write(log.text);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // A full disk is reported when the journal, the trial's metrics and ledger, is next written.
  }

 private:
  void show_new_diagnoses() {
    for (const auto& [cause, finding, remedy] : diagnose(trend_, settings_)) {
      if (diagnosed_.try_emplace(cause, trend_.last_step()).second)
        note(fmt::format("diagnosis: {}\n           {}", finding, remedy));
    }
  }

  TrialFolder folder_;
  Step last_step_;
  Console console_;
  Loggers& loggers_;
  SettingTexts settings_;
  Step reward_since_;
  LearningTrend trend_;
  std::map<std::string, Step> diagnosed_;  // The step at which each cause was shown.
};

// Nodes cost money, so this guard releases them on every way out of `supervise`.
struct NodeRelease {
  NodePool& pool;
  ~NodeRelease() {
    const std::string error = pool.release();
    if (!error.empty()) print_error("warning: nodes may be left over: " + error);
  }
};

// The wait is short, because an agent that misses its dismissal ends its actors once it finds the
// launcher silent.
void wait_for_agents_to_leave(const Supervisor& supervisor, SupervisorLoop& loop) {
  const Instant deadline = std::chrono::steady_clock::now() + (3 * kMaxReportAge);
  while (supervisor.has_agents() && std::chrono::steady_clock::now() < deadline) loop.turn();
}

}  // namespace

// Writes the config and inputs that every actor of this launch reads when it starts.
void go_live(Prepared& prepared, const TrialFolder& folder) {
  bind_to_trial_folder(folder, prepared.inputs.host);
  prepared.inputs.launch = unique_word();
  real_disk().replace(folder.inputs(), to_msgpack(prepared.inputs));
  real_disk().replace(folder.live_config(), to_yaml(prepared.config.options()));
}

Termination supervise(const Prepared& prepared, const TrialClaim& claim, History& history,
                      const std::function<void(const Config&)>& store, Loggers& loggers,
                      StopRequests& stop, Standbys standbys) {
  const TrialFolder& folder = claim.folder();
  const Config& config = prepared.config;
  const Inputs& inputs = prepared.inputs;
  ControlEndpoint endpoint(prepared, folder, store);
  if (const Access& access = inputs.host.access; !access.ip.empty()) {
    print(fmt::format("join    sluice agent --join {} --key-file {}", endpoint.address(),
                      access.key_file));
  }
  LocalReporter reporter(prepared, folder, loggers);
  LocalProcesses processes(config, inputs.host, folder, std::move(standbys));
  Supervisor supervisor(config, inputs, history, processes, reporter);
  const std::unique_ptr<NodePool> nodes =
      make_node_pool(config, inputs, folder, endpoint.address());
  SupervisorLoop loop(supervisor, supervisor.origin(), folder.directory(), std::nullopt);
  if (inputs.trace) loop.trace_to(folder.trace_of(kSupervisor), kSupervisor);
  const NodeRelease release{*nodes};

  bool stopping = false;
  loop.watch(stop.descriptor(), [&](Instant now, Outbox& out) {
    const bool child_ended = stop.poll();
    if (const auto ending = stop.asked(); ending && !std::exchange(stopping, true)) {
      if (!inputs.evaluates_only)
        reporter.note("Writing a checkpoint before stopping. Ctrl-C now ends without it.");
      supervisor.end({*ending}, now, out);
    }
    if (!child_ended) return;
    for (const auto& [actor, death] : processes.deaths()) supervisor.died(actor, death, now, out);
  });
  loop.watch(endpoint.descriptor(),
             [&](Instant now, Outbox& out) { endpoint.serve(supervisor, reporter, now, out); });
  loop.compute_with(*nodes);
  for (int errors = 0; !stop.at_once() && !supervisor.termination();) {
    try {
      loop.turn();
    } catch (const std::exception& error) {
      spdlog::error("{}", printable(error.what()));
      supervisor.end({Ending::kFailed, error.what()}, loop.now(), loop.outbox());
      if (++errors == kMaxErrorsWhileSaving) supervisor.fail_at_once(error.what());
    }
    if (claim.has_moved()) supervisor.fail_at_once("its folder has gone");
  }
  const Termination termination =
      supervisor.termination().value_or(Termination{Ending::kSignalled});
  reporter.show_last_diagnoses();
  supervisor.dismiss_hosts(loop.now(), loop.outbox());
  wait_for_agents_to_leave(supervisor, loop);
  return termination;
}

}  // namespace sluice
