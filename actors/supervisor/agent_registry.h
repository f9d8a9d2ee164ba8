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

// The agents that have joined: which are heard from, and what each is told.
class AgentRegistry {
 public:
  AgentRegistry(std::string head, Processes& here) : head_(std::move(head)), here_(here) {}

  // The name that it is to have, or nothing if that is taken. If an agent has it, that one is
  // silent and is taken for the joiner's earlier self.
  [[nodiscard]] std::optional<std::string> name_for(const Join& join, Instant now) const;
  [[nodiscard]] std::optional<Admitted> admission_of(const Join& join) const;  // If it has one.
  void admit(const std::string& host, const Join& join, Recovery recovery, Instant now);
  void remove(const std::string& host);

  [[nodiscard]] std::optional<std::string> host_of(
      const ActorId& agent) const;  // If it is current.
  void heard(const std::string& host, const HostReport& report, Instant now);
  [[nodiscard]] Duration silence_of(const std::string& host,
                                    Instant now) const;  // None if the head.
  [[nodiscard]] std::string address_of(const std::string& host) const;
  [[nodiscard]] bool empty() const { return agents_.empty(); }

  // After any change of who is where. `placer` has the berths of the actors that are not running.
  void reroute(const ActorRegistry& actor_registry, const Placer& placer);
  void send_orders(const Placer& placer, Outbox& out) const;

 private:
  struct NodeAgent {
    ActorId id;
    std::string relay;
    Instant heard;
    std::int64_t revision = 0;  // That it has reported.
    std::vector<Assignment> actors{};
  };

  std::string head_;
  Processes& here_;
  std::map<std::string, NodeAgent> agents_;  // By host.
  Routes routes_;
  std::int64_t admissions_ = 0;
};

}  // namespace sluice
