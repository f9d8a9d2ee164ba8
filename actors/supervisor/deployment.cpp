// Keeps a trial's actors running where they belong: it places them on hosts, starts and drains
// them, and tells the autoscaler which actors lack room. The head is the launcher's own host.

#include "actors/supervisor/deployment.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "actors/protocol/names.h"

namespace sluice {

namespace {

// Returns whether the actor is in the smallest set that can train: every learner, and one actor of
// each other role.
bool is_in_minimal_set(const std::string& actor) {
  return loss_requires_recovery(actor) || index_of(actor) == 0;
}

// The actors with the most specific needs are placed first. Otherwise an actor that could run
// anywhere might take the only host on which another actor fits.
std::vector<const ActorRegistry::Member*> pickiest_first(const ActorRegistry& actor_registry,
                                                         const Demands& demands) {
  std::map<Role, int> ranks;
  for (const auto& [role, demand] : demands) {
    // Roles that need a GPU come first, and then roles that need a custom resource.
    ranks[role] = demand.needs_gpu() ? 0 : 1 + static_cast<int>(demand.amounts.named().empty());
  }
  std::vector<const ActorRegistry::Member*> members;
  for (const auto& [name, member] : actor_registry.members()) members.push_back(&member);
  std::ranges::stable_sort(members, {},
                           [&](const auto* member) { return ranks[role_of(member->id.name)]; });
  return members;
}

}  // namespace

Deployment::Deployment(const Config& config, const Inputs& inputs, Processes& here,
                       Reporter& reporter)
    : here_(here),
      reporter_(reporter),
      deadline_(config.deadlines.placement),
      timeout_(config.deadlines.heartbeat),
      listens_(!inputs.host.access.ip.empty()),
      demands_(demands_of(config, inputs.placement)),
      actor_registry_(config),
      agent_registry_(inputs.host.name, here),
      autoscaler_({node_types_of(config, inputs.placement), config.cluster.poll,
                   config.cluster.idle_timeout, config.deadlines.startup}) {
  placer_.add_host(inputs.host.name, inputs.host.capacity);
  agent_registry_.reroute(actor_registry_, placer_);
}

void Deployment::tick(Instant now, Outbox& out) {
  autoscaler_.tick(now);
  for (const std::string& text : autoscaler_.take_warnings()) reporter_.warn(text);
  for (auto& [role, shortage] : shortages_) {
    if (std::exchange(shortage.told, true)) continue;
    reporter_.note(
        fmt::format("{} waits for a host. {}.", shortage.actor, why_unplaced(shortage.actor)));
  }
  agent_registry_.send_orders(placer_, out);
}

// Drains the actors that are unwanted or assigned elsewhere, and starts those that are due. The
// routes are updated before a process starts, since it looks up its own address in them.
void Deployment::arrange(Instant now, Outbox& out) {
  std::vector<Assignment> to_start_here;
  if (!ending_) {
    assign_devices(now);
    move_actors_off_head();
  }
  for (const auto& [name, member] : actor_registry_.members()) {
    const std::optional<DeviceAssignment> device = placer_.device_of(name);
    if (member.at && (!member.wanted || member.at != device)) actor_registry_.drain(name);
    if (ending_ || !device || !member.due || now < *member.due) continue;
    actor_registry_.begin(name, *device, out.recovery(), now);
    if (device->host == placer_.head()) to_start_here.push_back(member.assignment());
    routes_stale_ = true;
  }
  if (!std::exchange(routes_stale_, false)) return;
  agent_registry_.reroute(actor_registry_, placer_);
  agent_registry_.send_orders(placer_, out);
  for (const Assignment& assignment : to_start_here) {
    actor_registry_.runs_as(assignment.actor, here_.start(assignment));
  }
}

// Places the actors that have no host, and records a shortage for each role that does not fit.
void Deployment::assign_devices(Instant now) {
  std::vector<std::string> gone;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (!member.wanted && !member.at) gone.push_back(name);
  }
  for (const std::string& name : gone) {
    placer_.release(name);
    actor_registry_.forget(name);
  }
  const std::optional<Wait> wait = waiting_for_host(now);
  // If training has long stood still while a node is queued, this trial's other nodes may be what
  // fills the cluster. The actors outside the minimal set then give up their places, so that their
  // nodes can be released.
  releasing_nodes_ = wait && wait->seconds > in_seconds(timeout_) && autoscaler_.has_queued_nodes();
  auto before = std::exchange(shortages_, {});
  for (const ActorRegistry::Member* each : pickiest_first(actor_registry_, demands_)) {
    const ActorRegistry::Member& member = *each;
    const std::string& name = member.id.name;
    const Role role = role_of(name);
    const bool held_back = releasing_nodes_ && !is_in_minimal_set(name);
    if (held_back) placer_.release(name);
    if (!member.wanted || shortages_.contains(role) || placer_.device_of(name)) continue;
    if (!held_back && placer_.place(name, demand_for(name))) continue;
    if (!held_back && is_essential(name) && placer_.place_by_displacing(name, demand_for(name)))
      continue;
    // A shortage that continues keeps its start time, and is not announced again.
    shortages_[role] = before.try_emplace(role, Shortage{name, now}).first->second;
    shortages_[role].actor = name;
  }
}

// Gives the actors that oversubscribe the head their own CPUs, wherever there is room.
void Deployment::move_actors_off_head() {
  std::set<Role> roles_without_room;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (!member.wanted || !placer_.is_oversubscribed(name) ||
        roles_without_room.contains(role_of(name)))
      continue;
    if (!placer_.relocate(name)) roles_without_room.insert(role_of(name));
  }
}

void Deployment::dismiss(const std::string& actor) {
  here_.dismiss(actor);
  actor_registry_.dismiss(actor);
  routes_stale_ = true;
}

void Deployment::start_no_more() {
  ending_ = true;
  shortages_.clear();
}

void Deployment::dismiss_all() {
  start_no_more();
  for (const auto& [name, member] : actor_registry_.members()) dismiss(name);
  for (const auto& [name, host] : placer_.hosts()) placer_.close_host(name);
}

// Bars an actor's kind from a host on which the actor reported an error before it had started. Such
// a death is the host's fault, so it does not count against the actor. A single death may be
// chance, unless it is fatal. A death by a signal or by silence says nothing about the host.
void Deployment::trace_to_host(const std::string& actor, ExitInfo& death) {
  const ActorRegistry::Member& member = actor_registry_.members().at(actor);
  const std::string host = member.at.value_or(DeviceAssignment()).host;
  if (host == placer_.head() || !placer_.hosts().contains(host)) return;
  if (death.explained && !actor_registry_.has_started(actor) &&
      (death.is_fatal || member.losses > 0)) {
    exclude_host_of(actor, first_line(death.cause));
    actor_registry_.reset_failures(actor);
    death.is_fatal = false;
  }
  death.cause = fmt::format("On {}, {}", host, death.cause);
}

void Deployment::exclude_host_of(const std::string& actor, const std::string& why) {
  const std::string host = actor_registry_.members().at(actor).at.value_or(DeviceAssignment()).host;
  if (host == placer_.head() || !placer_.hosts().contains(host)) return;
  placer_.bar(host, demand_for(actor).kind, why);
  placer_.release(actor);
  reporter_.note(fmt::format("The host {} gets no more {} actors.", host, name_of(role_of(actor))));
}

// ---- Hosts

void Deployment::add_host(const std::string& host, const Join& join, Recovery recovery,
                          Instant now) {
  const Resources& amounts = join.capacity.amounts;
  agent_registry_.admit(host, join, recovery, now);
  placer_.add_host(host, join.capacity, /*reached=*/false);
  autoscaler_.joined(host, now);
  routes_stale_ = true;
  reporter_.note(fmt::format("The host {} has joined, with {}.", host, amounts.text()));
  if (const auto warning = gpu_warning(host, join.capacity, demands_)) reporter_.warn(*warning);
}

void Deployment::heard(const std::string& host, const HostReport& report, Instant now) {
  agent_registry_.heard(host, report, now);
  // An agent that reports a revision of the routes has shown that the launcher's messages reach it.
  if (report.revision > 0) placer_.reach(host);
  for (const ProcessReport& process : report.processes) {
    if (process.pid) actor_registry_.runs_as(process.actor, *process.pid);
  }
  if (!report.leaving || placer_.hosts().at(host).closed) return;
  reporter_.note(fmt::format("The host {} is leaving.", host));
  placer_.close_host(host);
}

std::vector<ActorId> Deployment::remove_host(const std::string& host) {
  agent_registry_.remove(host);
  placer_.remove_host(host);
  routes_stale_ = true;
  std::vector<ActorId> actors;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (member.at && member.at->host == host) actors.push_back(member.id);
  }
  return actors;
}

std::vector<std::string> Deployment::hosts_silent_for(Duration time, Instant now) const {
  std::vector<std::string> names;
  for (const auto& [name, host] : placer_.hosts()) {
    if (agent_registry_.silence_of(name, now) > time) names.push_back(name);
  }
  return names;
}

bool Deployment::is_silent(const std::string& host, Instant now) const {
  return agent_registry_.silence_of(host, now) > kMaxReportAge;
}

std::optional<NodeJob> Deployment::next_job() {
  return ending_ ? std::nullopt : autoscaler_.next_job();
}

void Deployment::finished(const NodeList& list, Instant now) {
  if (!ending_) assign_devices(now);  // A host may have become ready since the last tick.
  // The cluster may lack room for every actor, so the actors that training needs go first.
  const bool stands_still = waiting_for_host(now).has_value();
  Autoscaler::ClusterState cluster_state{placer_, {}, {}};
  for (const auto& [name, member] : actor_registry_.members()) {
    const std::optional<DeviceAssignment> device = placer_.device_of(name);
    for (const std::optional<DeviceAssignment>& each : {device, member.at}) {
      if (each) cluster_state.busy.insert(each->host);
    }
    const bool lacks_room = !device || (placer_.is_oversubscribed(name) && !demand_for(name).stays);
    if (member.wanted && lacks_room &&
        (!stands_still || (!device && is_in_minimal_set(name) && is_essential(name)))) {
      cluster_state.unmet.push_back(demand_for(name));
    }
  }
  for (const std::string& node : autoscaler_.finished(list, cluster_state, now)) {
    if (node != placer_.head() && placer_.hosts().contains(node)) placer_.close_host(node);
  }
}

// ---- Reports

const Demand& Deployment::demand_for(const std::string& actor) const {
  return demands_.find(role_of(actor))->second;
}

// Returns whether training stands still without this actor, which has no device assignment.
bool Deployment::is_essential(const std::string& actor) const {
  return loss_requires_recovery(actor) || placed(role_of(actor)).empty();
}

std::vector<std::string> Deployment::placed(Role role) const {
  std::vector<std::string> names;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (role_of(name) == role && member.wanted && placer_.device_of(name)) names.push_back(name);
  }
  return names;
}

std::string Deployment::why_unplaced(const std::string& actor) const {
  const Demand& demand = demand_for(actor);
  if (releasing_nodes_ && !is_in_minimal_set(actor))
    return "It makes room for an actor that training cannot do without";
  std::string plan = autoscaler_.describe_plan(demand);
  if (plan.empty())
    plan = listens_ ? "`sluice agent` adds a host" : "With cluster.listen, other hosts can join";
  return fmt::format("It needs {}{}, but {}. {}", demand.amounts.text(),
                     demand.gpu == Demand::Gpu::kByShare ? "" : " and a GPU",
                     placer_.why_not(demand), plan);
}

std::optional<Wait> Deployment::waiting_for_host(Instant now) const {
  for (const Role role : {Role::kLearner, Role::kGeneration, Role::kRollout}) {
    const auto shortage = shortages_.find(role);
    if (shortage == shortages_.end()) continue;
    const auto& [actor, since, told] = shortage->second;
    if (!is_essential(actor)) continue;
    return Wait{fmt::format("a host for {} ({})", actor, why_unplaced(actor)), actor,
                in_seconds(now - since)};
  }
  return std::nullopt;
}

std::optional<std::string> Deployment::reason_to_give_up(Instant now) const {
  const std::optional<Wait> wait = waiting_for_host(now);
  if (!wait) return std::nullopt;
  if (wait->seconds <= in_seconds(deadline_)) return autoscaler_.fatal_error();
  return fmt::format("{} found no host within {} (deadlines.placement). {}", wait->holder,
                     duration_text(deadline_), why_unplaced(wait->holder));
}

std::vector<ActorView> Deployment::actors(Instant now) const {
  std::map<Role, std::string> reasons;
  for (const auto& [role, shortage] : shortages_) reasons[role] = why_unplaced(shortage.actor);
  std::vector<ActorView> views = actor_registry_.view(now);
  std::erase_if(views, [&](const ActorView& view) { return ending_ && view.node.empty(); });
  for (ActorView& view : views) {
    if (!view.node.empty()) continue;
    const std::optional<DeviceAssignment> device = placer_.device_of(view.name);
    view.node = device.value_or(DeviceAssignment()).host;
    if (device) continue;
    view.health = Health::kWaiting;
    view.reason = reasons[role_of(view.name)];
  }
  return views;
}

std::vector<HostView> Deployment::hosts(Instant now) const {
  std::vector<HostView> views;
  for (const auto& [name, host] : placer_.hosts()) {
    Resources used = host.used;
    used.set(kCpus, used[kCpus] + host.oversubscribed_cpus);
    Health health = host.closed ? Health::kDraining : Health::kRunning;
    if (!host.reached) health = Health::kStarting;
    if (is_silent(name, now)) health = Health::kSilent;
    views.insert(name == placer_.head() ? views.begin() : views.end(),
                 {name, agent_registry_.address_of(name), autoscaler_.type_of(name), health,
                  host.capacity.amounts.all(), used.all()});
  }
  return views;
}

}  // namespace sluice
