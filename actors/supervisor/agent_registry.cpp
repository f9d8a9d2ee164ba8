// Tracks the agents that have joined a trial, and tells each one which actors to run and where all
// the others are.

#include "actors/supervisor/agent_registry.h"

#include <fmt/format.h>

#include "actors/protocol/names.h"
#include "runtime/network/access.h"

namespace sluice {
namespace {

std::string ip_in(const std::string& address) {
  const std::string place = tcp_part_of(address).value_or("");
  return place.substr(0, place.rfind(':'));
}

}  // namespace

// A name is available if no host has it, or if its agent is silent, in which case the joining agent
// is taken for a restart. An agent that accepts any name tries NAME, NAME-2 and so on, and takes
// over a silent agent's name only if it has the same IP address.
std::optional<std::string> AgentRegistry::name_for(const Join& join, Instant now) const {
  for (int number = 1;; ++number) {
    std::string name = number == 1 ? join.name : fmt::format("{}-{}", join.name, number);
    const auto holder = agents_.find(name);
    if (holder == agents_.end() ? name != head_
                                : silence_of(name, now) > kMaxReportAge &&
                                      (!join.any_name || address_of(name) == ip_in(join.relay))) {
      return name;
    }
    if (!join.any_name) return std::nullopt;
  }
}

std::optional<Admitted> AgentRegistry::admission_of(const Join& join) const {
  for (const auto& [host, agent] : agents_) {
    if (agent.relay == join.relay) return Admitted{agent.id, here_.relay()};
  }
  return std::nullopt;
}

void AgentRegistry::admit(const std::string& host, const Join& join, Recovery recovery,
                          Instant now) {
  agents_[host] = {{agent_on(host), start_number(recovery, ++admissions_)}, join.relay, now};
}

void AgentRegistry::remove(const std::string& host) { agents_.erase(host); }

std::optional<std::string> AgentRegistry::host_of(const ActorId& agent) const {
  const auto found = agents_.find(host_in(agent.name));
  if (found == agents_.end() || found->second.id != agent) return std::nullopt;
  return found->first;
}

void AgentRegistry::heard(const std::string& host, const HostReport& report, Instant now) {
  NodeAgent& agent = agents_.at(host);
  agent.heard = now;
  agent.revision = std::max(agent.revision, report.revision);
}

Duration AgentRegistry::silence_of(const std::string& host, Instant now) const {
  const auto agent = agents_.find(host);
  return agent == agents_.end() ? Duration() : now - agent->second.heard;
}

std::string AgentRegistry::address_of(const std::string& host) const {
  return ip_in(host == head_ ? here_.relay() : agents_.at(host).relay);
}

// Builds the next revision of the routes, and each agent's list of actors. The supervisor, the
// manager and the agents are urgent, so their messages do not queue behind bulk data.
void AgentRegistry::reroute(const ActorRegistry& actor_registry, const Placer& placer) {
  routes_ = {routes_.revision + 1, {{here_.relay(), {kSupervisor}}}, {kSupervisor, kManager}};
  for (auto& [host, agent] : agents_) {
    agent.actors.clear();
    routes_.actors[agent.relay] = {agent.id.name};
    routes_.urgent.insert(agent.id.name);
  }
  for (const auto& [name, member] : actor_registry.members()) {
    const std::optional<DeviceAssignment> device = member.at ? member.at : placer.device_of(name);
    if (!device) continue;
    const auto agent = agents_.find(device->host);
    // The actor's host has just been lost.
    if (agent == agents_.end() && device->host != head_) continue;
    const bool remote = agent != agents_.end();
    routes_.actors[remote ? agent->second.relay : here_.relay()].push_back(name);
    if (remote && member.at) agent->second.actors.push_back(member.assignment());
  }
  here_.route(routes_);
}

void AgentRegistry::send_orders(const Placer& placer, Outbox& out) const {
  for (const auto& [host, agent] : agents_) {
    DesiredState desired{routes_.revision, agent.actors};
    if (agent.revision < routes_.revision) desired.routes = routes_;
    desired.shut_down = placer.hosts().at(host).closed && agent.actors.empty();
    out.send(agent.id.name, std::move(desired));
  }
}

}  // namespace sluice
