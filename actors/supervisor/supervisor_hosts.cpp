// Implements the supervisor's handling of hosts that join and leave, and of changes to a running
// trial.

#include <fmt/format.h>

#include <system_error>

#include "actors/protocol/names.h"
#include "actors/supervisor/supervisor.h"

namespace sluice {

// Brings the running processes in line with the actors that the trial should have: places and
// starts those that are missing, and tells the manager the outcome.
void Supervisor::arrange(Instant now, Outbox& out) {
  try {
    deployment_.arrange(now, out);
  } catch (const std::system_error& error) {
    end({Ending::kFailed, error.what()}, now, out);
  }
  send_live_settings(out);
}

// ---- Hosts

EndpointMessage Supervisor::admit(const Join& join, Instant now, Outbox& out) {
  const AgentRegistry& agent_registry = deployment_.agent_registry();
  if (const auto earlier = agent_registry.admission_of(join)) return *earlier;
  if (termination_) return Refused{"the trial is ending", /*for_now=*/true};
  const std::optional<std::string> host = agent_registry.name_for(join, now);
  if (!host) return Refused{fmt::format("the trial has a host named {} already", join.name)};
  if (deployment_.is_silent(*host, now)) lose_host(*host, "has started anew", now, out);
  // The host's actors start in the current recovery, which counts the returns to a checkpoint.
  deployment_.add_host(*host, join, out.recovery(), now);
  arrange(now, out);
  return agent_registry.admission_of(join).value_or(Admitted());
}

void Supervisor::on(const ActorId& from, const HostReport& report, Instant now, Outbox& out) {
  const std::optional<std::string> host = deployment_.agent_registry().host_of(from);
  if (!host) return;
  deployment_.heard(*host, report, now);
  for (const ProcessReport& process : report.processes) {
    if (process.death) died(process.actor, *process.death, now, out);
  }
}

void Supervisor::on(const ActorId& /*from*/, const LogText& log, Instant /*now*/, Outbox& /*out*/) {
  reporter_.append_log(log);
}

void Supervisor::on(const ActorId& /*from*/, const FaultyRolloutActor& faulty, Instant /*now*/,
                    Outbox& /*out*/) {
  if (!actor_registry_.is_current(faulty.actor)) return;
  reporter_.note(
      fmt::format("{} fails groups that others score: {}", faulty.actor.name, faulty.reason));
  deployment_.exclude_host_of(faulty.actor.name, faulty.reason);
}

void Supervisor::left(const Leave& leave, Instant now, Outbox& out) {
  const std::optional<std::string> host = deployment_.agent_registry().host_of(leave.agent);
  if (!host) return;
  for (const LogText& log : leave.logs) reporter_.append_log(log);
  lose_host(*host, "has left", now, out);
}

void Supervisor::lose_host(const std::string& host, const std::string& how, Instant now,
                           Outbox& out) {
  if (!termination_) reporter_.note(fmt::format("The host {} {}.", host, how));
  // The loss of a host is not counted against the prompts that its actors were working on.
  for (const ActorId& actor : deployment_.remove_host(host)) {
    replace(actor, {fmt::format("Its host {} {}", host, how)}, /*by_a_prompt=*/false, now, out);
  }
}

void Supervisor::dismiss_hosts(Instant now, Outbox& out) {
  termination_ = termination_.value_or(Termination{Ending::kSignalled});
  stage_ = Stage::kOver;
  deployment_.dismiss_all();
  arrange(now, out);
}

// ---- Changes

void Supervisor::change(const Config& config, Instant now, Outbox& out) {
  if (config.rollout_count != config_.rollout_count) scaler_ = RolloutScaler(config);
  config_ = config;
  actor_registry_.resize(Role::kRollout, scaler_.count());
  actor_registry_.resize(Role::kGeneration, config.servers());
  arrange(now, out);
}

void Supervisor::scale_rollouts() {
  const int before = scaler_.count();
  scaler_.step_ended();
  if (scaler_.count() == before) return;
  reporter_.note(fmt::format("Going to {} rollout actors, as the learner {} for rewards.",
                             scaler_.count(),
                             scaler_.count() > before ? "waits" : "does not wait"));
  actor_registry_.resize(Role::kRollout, scaler_.count());
}

void Supervisor::send_live_settings(Outbox& out) {
  if (stage_ != Stage::kTraining) return;
  // The first lease waits for all servers only in a closed cluster, where no host joins later.
  LiveSettings settings{
      config_.routing, rollout_memory_.max_concurrent(config_),
      deployment_.placed(config_.task.traits().has_generation_servers ? Role::kGeneration
                                                                      : Role::kRollout),
      !config_.cluster.is_open()};
  settings.several_hosts = has_agents();
  for (const auto& [name, member] : actor_registry_.members()) {
    if (member.draining) settings.draining.insert(member.id);
  }
  if (std::exchange(sent_settings_, settings) != settings) out.send(kManager, std::move(settings));
}

// Ends the draining actors that have no work left. Outside training, no actor has any work. A
// learner's work is the steps since the last checkpoint, so a learner is drained once those steps
// are committed. To get there, the learner is asked once (`handing_over_`) to stop and write a
// checkpoint, and `stopped_at_` is the step at which it did.
void Supervisor::retire_the_drained(Instant now, Outbox& out) {
  if (termination_) return;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (!member.draining) continue;
    const bool drained = loss_requires_recovery(name)
                             ? stopped_at_ && history_.committed() >= *stopped_at_
                             : manager_report_.drained.contains(member.id);
    if (drained || stage_ != Stage::kTraining) {
      deployment_.dismiss(name);
      on_actor_lost({member.id, "it was drained"}, now, out);
    } else if (loss_requires_recovery(name) && !std::exchange(handing_over_, true)) {
      out.send(kLearner, StopTraining{});
    }
  }
}

}  // namespace sluice
