#include "tests/sim/simulation.h"

#include <spdlog/spdlog.h>

#include "actors/protocol/names.h"
#include "tests/sim/agent_host.h"

namespace sluice::sim {

using namespace std::chrono_literals;

void Simulation::run() {
  World& world = stage_.world;
  const Scenario& scenario = stage_.scenario;
  launch();
  for (int index = 0; index < std::ssize(scenario.hosts); ++index) keep_agent(index);
  if (stage_.rng.chance(0.5)) make_changes();
  if (!scenario.calm) {
    stage_.oracle.fault_injected();
    world.after(stage_.rng.up_to(scenario.between_faults), [this] { inject_fault(); });
  }
  world.after(scenario.storm_length, [this] { heal(); });
  world.after(scenario.storm_length + 1h,
              [] { require(false, "the trial finishes once faults stop"); });
  while (!finished_) {
    world.run_next();
    stage_.oracle.check_disk();
  }
}

void Simulation::sent(const Process& sender, const Delivery& delivery) {
  stage_.oracle.sent(sender, delivery);
  const Message& message = delivery.envelope.message;
  if (const auto* generate = std::get_if<Generate>(&message)) last_request_ = generate->request.id;
  if (std::holds_alternative<Reroute>(message)) ++stage_.counters["leases moved"];
  if (std::holds_alternative<MessageBatch>(message)) ++stage_.counters["batches of messages"];
  if (const auto* lost = std::get_if<Lost>(&message);
      lost != nullptr && lost->cause == "it was drained") {
    ++stage_.counters["actors drained"];
  }
  const char* type = std::visit([]<class Body>(const Body&) { return Body::kType.name; }, message);
  spdlog::trace("{} -> {}: {} in recovery {}", sender.id.name, delivery.to, type,
                delivery.envelope.origin.recovery.value);
}

void Simulation::crashed(Process& process) {
  const bool writes = process.id.name == kSupervisor || role_of(process.id.name) == Role::kLearner;
  if (writes) ++stage_.counters["crashes while writing"];
  if (writes && std::exchange(power_fails_with_fuse_, false)) return cut_power();
  kill(process);
}

void Simulation::launch() {
  Scenario& scenario = stage_.scenario;
  if (launcher_ != nullptr && stage_.rng.chance(0.3)) scenario.change_what_is_free(stage_.rng);
  launched_in_health_ = healed_;
  scenario.most_in_flight =
      std::max(scenario.most_in_flight, scenario.config.gate.most_in_flight());
  if (healed_) scenario.config.max_restarts = 1000;
  auto host = std::make_unique<LauncherHost>(
      stage_, [this](const Termination& termination) { launcher_exited(termination); });
  launcher_ = host.get();
  stage_.world.add(std::move(host), {kSupervisor}, 0, {});
}

void Simulation::launcher_exited(const Termination& termination) {
  spdlog::info("the launcher exits: {} {}", static_cast<int>(termination.ending),
               termination.cause);
  for (Process* process : stage_.world.living()) process->alive = false;
  if (termination.ending == Ending::kFinished) {
    stage_.oracle.check_finished();
    finished_ = healed_;
    GateOptions& gate = stage_.scenario.config.gate;
    if (!healed_) gate.steps = gate.last_step().value + stage_.rng.from(0, 5);
  } else if (termination.ending == Ending::kSignalled) {
    ++stage_.counters["stops"];
  } else {
    const auto because = [&](const char* cause) {
      const bool found = termination.cause.find(cause) != std::string::npos;
      if (found) ++stage_.counters[fmt::format("failures for '{}'", cause)];
      return found;
    };
    const auto has_excuse = [&] {
      return because("No space") || because("not finite") || because("restarts.max") ||
             because("broadcasts") || because("only expired") ||
             stage_.scenario.config.max_restarts == 0;
    };
    if (because("no checkpoint is whole")) {
      stage_.disk.repair();
    } else if (stage_.scenario.calm || launched_in_health_ || !has_excuse()) {
      throw Violation("the trial goes on, but it failed: " + termination.cause);
    }
  }
  stage_.world.after(stage_.rng.up_to(1s), [this] { launch(); });
}

// Keeps an agent running on a host as a service manager would, and also replaces an agent that
// hangs.
void Simulation::keep_agent(int index) {
  World& world = stage_.world;
  world.after(stage_.rng.up_to(2s), [this, index] { keep_agent(index); });
  if (agents_.contains(index) && agents_[index]->alive && !agents_[index]->frozen) return;
  world.after({}, *launcher_, [this, index, launcher = launcher_] {
    const Join join{fmt::format("host{}", index), false,
                    fmt::format("relay{}", stage_.rng.below(1 << 30)),
                    stage_.scenario.hosts[index]};
    const EndpointMessage answer = launcher->admit(join);
    const auto* admitted = std::get_if<Admitted>(&answer);
    if (admitted != nullptr) agents_[index] = &add_agent(stage_, *launcher, join, admitted->agent);
  });
}

void Simulation::make_changes() {
  stage_.world.after(stage_.rng.up_to(6s), [this] {
    if (healed_) return;
    make_changes();
    const auto agent = agents_.find(stage_.rng.below((2 * stage_.scenario.hosts.size()) + 1));
    const bool leaves = agent != agents_.end();
    ++stage_.counters[leaves ? "hosts told to leave" : "live changes"];
    if (leaves) return agent->second->signal();
    stage_.world.after({}, *launcher_, [launcher = launcher_] { launcher->change_live(); });
  });
}

void Simulation::inject_fault() {
  if (healed_) return;
  World& world = stage_.world;
  Rng& rng = stage_.rng;
  world.after(rng.up_to(stage_.scenario.between_faults), [this] { inject_fault(); });
  const std::vector<Process*> living = world.living();
  if (living.empty()) return;
  Process& victim = *living[rng.below(living.size())];
  const std::string& name = victim.id.name;
  const Duration time = rng.up_to(rng.among<Duration>({1s, 8s}));
  const auto is = [&](const char* fault, double share) {
    if (!rng.chance(share)) return false;
    spdlog::info("fault: {}, {}, {:.1f}s", fault, name, in_seconds(time));
    return ++stage_.counters[fault] > 0;
  };

  if (is("kills", 0.25)) return kill(victim);
  if (is("freezes", 0.2)) return world.freeze(victim, time);
  if (&victim != launcher_ && is("freezes for good", 0.08)) return world.freeze(victim, 1000h);
  if (!victim.host.empty() && is("isolated hosts", 0.3)) return world.isolate(victim.host, time);
  if (is("partitions", 0.2)) {
    for (const Process* other : living) {
      if (rng.chance(0.6)) world.cut(name, other->id.name, time);
      if (rng.chance(0.6)) world.cut(other->id.name, name, time);
    }
  } else if (is("fuses", 0.45)) {
    power_fails_with_fuse_ = rng.chance(0.6);
    stage_.disk.crash_after(rng.below(50));
  } else if (is("power cuts", 0.2)) {
    cut_power();
  } else if (is("signals", 0.3)) {
    world.after({}, *launcher_, [launcher = launcher_] { launcher->signal(); });
  } else if (is("spoiled checkpoints", 0.35)) {
    stage_.oracle.spoil_newest_checkpoint(rng);
  } else if (is("full disks", 0.4)) {
    stage_.disk.set_full(true);
    world.after(time, [this] { stage_.disk.set_full(false); });
  } else if (role_of(name) == Role::kGeneration && is("swallowed requests", 1)) {
    world.after({}, victim, [this, &victim] { swallow_request(victim, last_request_); });
  }
}

void Simulation::kill(Process& process) {
  if (!std::exchange(process.alive, false)) return;
  World& world = stage_.world;
  const Duration notice = stage_.rng.up_to(20ms);
  for (Process* child : world.living()) {
    // A killed launcher's children may outlast it for a while, as they would on another host.
    const Duration delay = &process == launcher_ ? stage_.rng.up_to(2s) : 0s;
    if (child->parent == process.pid) world.after(delay, [this, child] { kill(*child); });
  }
  if (&process == launcher_) return world.after(stage_.rng.up_to(1s), [this] { launch(); });
  if (process.parent == 0) return;
  Process& parent = world.with_pid(process.parent);
  world.after(notice, parent, [&parent, id = process.id] {
    if (role_of(id.name) == Role::kWorker) return tell_of_dead_worker(parent, {id.name + " died"});
    dynamic_cast<Parent&>(parent).child_died(id);
  });
}

void Simulation::cut_power() {
  kill(*launcher_);
  for (Process* process : stage_.world.living()) process->alive = false;
  stage_.disk.cut_power();
}

void Simulation::heal() {
  spdlog::info("all heals");
  healed_ = true;
  stage_.scenario.fault_rates = {};
  stage_.disk.set_full(false);
  stage_.disk.crash_after(std::nullopt);
}

}  // namespace sluice::sim
