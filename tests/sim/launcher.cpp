#include "tests/sim/launcher.h"

#include <spdlog/spdlog.h>

#include <system_error>

#include "actors/protocol/names.h"

namespace sluice::sim {

using namespace std::chrono_literals;

LauncherHost::Running::Running(Stage& stage, Processes& here, Reporter& reporter)
    : history(stage.disk, stage.folder,
              {stage.scenario.config.gate.last_step(), std::ssize(stage.scenario.rows),
               stage.scenario.config.checkpoint.keep, std::nullopt,
               stage.scenario.config.checkpoint.keep_best}),
      supervisor(stage.scenario.config, stage.scenario.inputs, history, here, reporter),
      driver(supervisor, supervisor.origin(), std::nullopt) {}

LauncherHost::LauncherHost(Stage& stage, std::function<void(const Termination&)> on_exit)
    : Parent(stage, "head"), on_exit_(std::move(on_exit)) {}

void LauncherHost::receive(Envelope<Message> envelope) {
  if (running_) running_->driver.receive(std::move(envelope), now);
}

void LauncherHost::tick() {
  try {
    if (!running_)
      committed_ =
          running_.emplace(stage_, *this, static_cast<Reporter&>(*this)).history.committed();
  } catch (const std::system_error& error) {
    refused_ = {Ending::kFailed, error.what()};
  }
  if (running_) running_->driver.tick(now);
}

std::vector<Delivery> LauncherHost::end_turn() {
  if (refused_) on_exit_(*refused_);
  if (!running_) return {};
  std::vector<Delivery> deliveries = running_->driver.take();
  for (const auto& [to, envelope] : deliveries) {
    const auto* begin = std::get_if<Begin>(&envelope.message);
    if (begin == nullptr || envelope.origin.recovery <= begun_) continue;
    begun_ = envelope.origin.recovery;
    intact_ = true;
    stage_.oracle.check_going_on_from(step_that_publishes(begin->weights.version));
    if (!begin->data.unfinished.empty()) ++stage_.counters["unfinished prompts restored"];
  }
  const History& history = running_->history;
  if (history.committed() > std::exchange(committed_, history.committed())) {
    stage_.oracle.committed(committed_);
  }
  const std::optional<Termination> termination = running_->supervisor.termination();
  if (!termination) return deliveries;
  if (termination->ending != Ending::kFailed && intact_) {
    require(history.committed() == history.recorded(), "a stop loses no step");
  }
  if (termination->cause.starts_with("no last")) ++stage_.counters["'no last checkpoint'"];
  on_exit_(*termination);
  return {};
}

void LauncherHost::child_died(const ActorId& actor) {
  if (running_)
    running_->supervisor.died(actor, {actor.name + " died"}, now, running_->driver.outbox());
}

void LauncherHost::signal() {
  if (running_) running_->supervisor.end({Ending::kSignalled}, now, running_->driver.outbox());
}

EndpointMessage LauncherHost::admit(const Join& join) {
  if (!running_) return Refused{};
  return running_->supervisor.admit(join, now, running_->driver.outbox());
}

void LauncherHost::left(const ActorId& agent) {
  if (running_) running_->supervisor.left({agent, {}}, now, running_->driver.outbox());
}

void LauncherHost::change_live() {
  if (!running_) return;
  stage_.scenario.change_live(stage_.rng);
  running_->supervisor.change(stage_.scenario.config, now, running_->driver.outbox());
}

void LauncherHost::route(const Routes& /*routes*/) {
  if (!running_) return;
  std::set<ActorId> actors;
  for (const auto& [name, member] : running_->supervisor.actor_registry().members()) {
    if (member.at) actors.insert(member.id);
  }
  stage_.world.route_to(std::move(actors));
}

void LauncherHost::dismiss(const std::string& actor) {
  if (loss_requires_recovery(actor)) intact_ = false;
  Parent::dismiss(actor);
}

void LauncherHost::show_step(const StepRecord& step) {
  spdlog::info("step {} is recorded", step.step.value);
  const Metrics& metrics = step.summary.metrics;
  const int bound = stage_.scenario.config.gate.max_staleness;
  if (bound > 0 && metrics.contains("staleness") && metrics.at("staleness") == bound)
    ++stage_.counters["steps at the staleness bound"];
  if (stage_.scenario.config.is_supervised()) ++stage_.counters["steps of SFT"];
  if (stage_.scenario.config.has_fixed_versions()) ++stage_.counters["steps with fixed versions"];
  if (metrics.at("checkpoint_wait") > 0.1)
    ++stage_.counters["updates that waited for a checkpoint"];
}

void LauncherHost::show_evaluation(const EvalRow& row) {
  spdlog::info("version {} is evaluated", row.step.value);
  ++stage_.counters["evaluations"];
}

void LauncherHost::show_status(const Status& status, Instant /*time*/) {
  spdlog::debug("waiting for {}, held by {}", status.wait.what, status.wait.holder);
  require(!status.wait.what.empty() && !status.wait.holder.empty(), "every wait has a reason");
}

void LauncherHost::note(const std::string& text) {
  spdlog::info("{}", text);
  for (const char* kind :
       {"is damaged", "Its host", "has started anew", "waits for a host", "has been silent",
        "in one computation", "in one transfer", "did not start", "expired", "attempts failed",
        "not finite", "broadcast of weights failed"}) {
    if (text.find(kind) != std::string::npos) ++stage_.counters[fmt::format("'{}'", kind)];
  }
  require(text.find("has lost rows") == std::string::npos, "the journal is durable");
}

}  // namespace sluice::sim
