#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/demands.h"
#include "actors/config/inputs.h"
#include "actors/supervisor/actor_registry.h"
#include "actors/supervisor/agent_registry.h"
#include "actors/supervisor/reporter.h"
#include "runtime/cluster/autoscaler.h"

namespace sluice {

// Which actor runs on which host. It gives each member of the roster a berth and starts it there. A
// process that is unwanted, or whose berth is now elsewhere, is marked as draining; ending it, like
// every death, is the supervisor's affair.
class Deployment {
 public:
  Deployment(const Config& config, const Inputs& inputs, Processes& here, Reporter& reporter);

  [[nodiscard]] ActorRegistry& actor_registry() { return actor_registry_; }
  [[nodiscard]] const ActorRegistry& actor_registry() const { return actor_registry_; }
  [[nodiscard]] const AgentRegistry& agent_registry() const { return agent_registry_; }

  void tick(Instant now, Outbox& out);
  void arrange(Instant now, Outbox& out);  // After any change. Throws std::system_error.
  void dismiss(const std::string& actor);
  void start_no_more();  // The trial is ending.
  void bid_farewell();   // It has ended.

  // Adds its host to the cause. If that host cannot run such an actor, it gets no more of them, and
  // another host is worth a try.
  void trace_to_host(const std::string& actor, Death& death);

  void bar_host_of(const std::string& actor, const std::string& why);  // Unless that is the head.

  // ---- Hosts

  void add_host(const std::string& host, const Join& join, Recovery recovery, Instant now);
  void heard(const std::string& host, const HostReport& report, Instant now);
  [[nodiscard]] std::vector<ActorId> remove_host(const std::string& host);  // Returns its actors.
  [[nodiscard]] std::vector<std::string> hosts_silent_for(Duration time, Instant now) const;
  [[nodiscard]] bool is_silent(const std::string& host, Instant now) const;

  [[nodiscard]] std::optional<NodeJob> next_job();
  void finished(const NodeList& list, Instant now);
  void finished(const Resized& resized, Instant now) { autoscaler_.finished(resized, now); }

  void step_trained() { autoscaler_.forgive(); }

  // ---- Reports

  [[nodiscard]] std::vector<std::string> placed(Role role) const;
  [[nodiscard]] std::optional<Wait> hold_up(Instant now) const;  // If training lacks an actor.
  [[nodiscard]] std::optional<std::string> reason_to_give_up(Instant now) const;
  [[nodiscard]] std::vector<ActorView> actors(Instant now) const;
  [[nodiscard]] std::vector<HostView> hosts(Instant now) const;

 private:
  struct Shortage {
    std::string actor;  // The first of its role that has no berth.
    Instant since;
    bool told = false;
  };

  [[nodiscard]] const Demand& demand_for(const std::string& actor) const;
  [[nodiscard]] bool is_essential(const std::string& actor) const;
  void assign_devices(Instant now);
  void relieve_the_head();
  [[nodiscard]] std::string why_unplaced(const std::string& actor) const;

  Processes& here_;
  Reporter& reporter_;
  Duration deadline_;
  Duration timeout_;  // Before other nodes are given back for one that is queued.
  bool listens_;
  Demands demands_;
  ActorRegistry actor_registry_;
  Placer placer_;
  AgentRegistry agent_registry_;
  Autoscaler autoscaler_;
  std::map<Role, Shortage> shortages_;
  bool lean_ = false;  // They are being given back.
  bool routes_stale_ = true;
  bool ending_ = false;
};

}  // namespace sluice
