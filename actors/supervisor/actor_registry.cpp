// Tracks the actors that a trial should have, and decides when a dead actor is replaced. A member's
// `at` is its host and GPU while it has a process, and `due` is when its next process is to start.

#include "actors/supervisor/actor_registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "actors/protocol/names.h"

namespace sluice {
namespace {

Duration back_off(int losses) {
  using std::chrono::milliseconds;
  if (losses == 1) return {};
  return std::min(milliseconds(100 << std::min(losses - 2, 10)), milliseconds(5000));
}

ActorView view_of_worker(const ActorRegistry::Member& rollout, Instant now) {
  const WorkerReport& report = rollout.worker;
  ActorView view{worker_of(rollout.id.name), report.pid, Health::kStarting,
                 std::max(0.0, in_seconds(now - rollout.since)), rollout.restarts};
  view.node = rollout.at.value_or(DeviceAssignment()).host;
  if (report.ready) view.health = Health::kRunning;
  if (report.silent_seconds > in_seconds(kMaxReportAge)) {
    view.health = Health::kSilent;
    view.seconds = report.silent_seconds;
  }
  return view;
}

}  // namespace

// Orders actors by the initial of their role: learners, the manager, generation servers, and then
// rollout actors. Comparing lengths next puts rollout-2 before rollout-10.
bool ActorRegistry::Precedence::operator()(const std::string& left,
                                           const std::string& right) const {
  const auto rank = [](const std::string& name) {
    return std::tuple(std::string_view("lmgr").find(name[0]), name.size(), std::string_view(name));
  };
  return rank(left) < rank(right);
}

ActorRegistry::ActorRegistry(const Config& config)
    : max_restarts_(config.max_restarts), watchdog_(config.deadlines) {
  members_[kManager] = {{kManager}};
  resize(Role::kLearner, config.learner.ranks());
  resize(Role::kGeneration, config.servers());
  resize(Role::kRollout, config.rollout_count);
}

bool ActorRegistry::is_current(const ActorId& actor) const {
  const auto member = members_.find(actor.name);
  return member != members_.end() && member->second.id == actor && member->second.at;
}

bool ActorRegistry::has_started(const std::string& name) const {
  return watchdog_.last_heard(name) &&
         (role_of(name) != Role::kRollout || members_.at(name).worker.ready);
}

void ActorRegistry::resize(Role role, int count) {
  for (auto& [name, member] : members_) {
    if (role_of(name) == role) member.wanted = index_of(name) < count;
  }
  for (int index = 0; index < count; ++index) {
    const std::string name = actor_name(role, index);
    members_.try_emplace(name, Member{{name}});
  }
}

void ActorRegistry::begin(const std::string& name, const DeviceAssignment& device,
                          Recovery recovery, Instant now) {
  Member& member = members_.at(name);
  member.id.start = start_number(recovery, ++starts_);
  member.at = device;
  member.recovery = recovery;
  member.since = now;
  member.due.reset();
  watchdog_.expect(name, now);
}

void ActorRegistry::runs_as(const ActorId& actor, int pid) {
  if (is_current(actor)) members_.at(actor.name).pid = pid;
}

void ActorRegistry::heard(const ActorId& actor, const Heartbeat& heartbeat, Instant now) {
  if (is_current(actor)) watchdog_.heard(actor.name, heartbeat, now);
}

void ActorRegistry::heard(const ActorId& rollout, const WorkerReport& report) {
  if (is_current(rollout)) members_.at(rollout.name).worker = report;
}

std::optional<ExitInfo> ActorRegistry::overdue(const std::string& name, Instant now) const {
  if (const auto cause = watchdog_.overdue(name, now)) return ExitInfo{*cause};
  return std::nullopt;
}

void ActorRegistry::dismiss(const std::string& name) {
  Member& member = members_.at(name);
  member.at.reset();
  member.pid.reset();
  member.due = Instant();
  member.draining = false;
  member.worker = {};
  watchdog_.forget(name);
}

std::optional<std::string> ActorRegistry::record_death(const std::string& name,
                                                       const ExitInfo& death, Instant now) {
  Member& member = members_.at(name);
  if (!member.wanted) return std::nullopt;
  if (member.losses++ == 0) member.first_cause = death.cause;
  if (death.is_fatal || max_restarts_ == 0) return death.cause;
  if (member.losses > max_restarts_) {
    return fmt::format("{}\n{} was replaced {} times (restarts.max), and no work came of it",
                       member.first_cause, name, max_restarts_);
  }
  ++member.restarts;
  member.due = now + back_off(member.losses);
  return std::nullopt;
}

void ActorRegistry::reset_failures(const std::string& name) {
  if (const auto member = members_.find(name); member != members_.end()) member->second.losses = 0;
}

std::vector<ActorView> ActorRegistry::view(Instant now) const {
  std::vector<ActorView> views;
  for (const auto& [name, member] : members_) {
    views.push_back(view_of(member, now));
    if (member.worker.pid != 0) views.push_back(view_of_worker(member, now));
  }
  return views;
}

ActorView ActorRegistry::view_of(const Member& member, Instant now) const {
  const std::string& name = member.id.name;
  const auto view = [&](Health health, Instant since) {
    return ActorView{name,
                     member.pid,
                     health,
                     in_seconds(now - since),
                     member.restarts,
                     watchdog_.waits_in_collective(name),
                     member.at.value_or(DeviceAssignment()).host};
  };
  if (!member.at) return view(Health::kRestarting, now);
  const std::optional<Instant> heard = watchdog_.last_heard(name);
  if (!heard) return view(Health::kStarting, member.since);
  if (now - *heard > kMaxReportAge) return view(Health::kSilent, *heard);
  return view(member.draining ? Health::kDraining : Health::kRunning, member.since);
}

}  // namespace sluice
