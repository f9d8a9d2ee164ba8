#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/endpoint_protocol.h"
#include "actors/protocol/protocol.h"
#include "actors/supervisor/actor_registry.h"
#include "actors/supervisor/processes.h"

namespace sluice {

// Tracks the agents that have joined a trial: when each was last heard from, and which orders each
// is sent. An agent runs actors on one further host. The head is the launcher's own host, which has
// no agent.
class AgentRegistry {
 public:
  AgentRegistry(std::string head, Processes& here) : head_(std::move(head)), here_(here) {}

  // Returns the host name that the joining agent gets, or nothing if the name is taken. If the
  // returned name belongs to an agent already, that agent is silent, and the joining agent is
  // assumed to be its restart.
  [[nodiscard]] std::optional<std::string> name_for(const Join& join, Instant now) const;
  // Returns the earlier answer, if this agent has been admitted already.
  [[nodiscard]] std::optional<Admitted> admission_of(const Join& join) const;
  void admit(const std::string& host, const Join& join, Recovery recovery, Instant now);
  void remove(const std::string& host);

  // Returns the agent's host, or nothing if the agent has been removed or replaced.
  [[nodiscard]] std::optional<std::string> host_of(const ActorId& agent) const;
  void heard(const std::string& host, const HostReport& report, Instant now);
  // Returns the time since the host's agent was heard from, which is zero for the head.
  [[nodiscard]] Duration silence_of(const std::string& host, Instant now) const;
  [[nodiscard]] std::string address_of(const std::string& host) const;
  [[nodiscard]] bool empty() const { return agents_.empty(); }

  // Call this after any change in where actors run. `placer` has the device assignments of the
  // actors that are not running.
  void reroute(const ActorRegistry& actor_registry, const Placer& placer);
  void send_orders(const Placer& placer, Outbox& out) const;

 private:
  struct NodeAgent {
    ActorId id;
    std::string relay;
    Instant heard;
    std::int64_t revision = 0;  // The newest revision of the routes that the agent has reported.
    std::vector<Assignment> actors{};
  };

  std::string head_;
  Processes& here_;
  std::map<std::string, NodeAgent> agents_;  // The keys are host names.
  Routes routes_;
  std::int64_t admissions_ = 0;
};

}  // namespace sluice
