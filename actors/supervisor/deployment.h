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

// Decides which actor runs on which host. It gives each member of the actor registry a device
// assignment (a host and perhaps a GPU), and starts the actor there. The head is the launcher's own
// host.
//
// A process that is no longer wanted, or whose assignment has moved, is marked as draining, which
// means that it finishes its work and gets no more. The supervisor ends drained processes and
// handles every death.
class Deployment {
 public:
  Deployment(const Config& config, const Inputs& inputs, Processes& here, Reporter& reporter);

  [[nodiscard]] ActorRegistry& actor_registry() { return actor_registry_; }
  [[nodiscard]] const ActorRegistry& actor_registry() const { return actor_registry_; }
  [[nodiscard]] const AgentRegistry& agent_registry() const { return agent_registry_; }

  void tick(Instant now, Outbox& out);
  // Places and starts actors. Call this after any change. Throws std::system_error.
  void arrange(Instant now, Outbox& out);
  void dismiss(const std::string& actor);
  void start_no_more();  // Call this when the trial begins to end.
  void dismiss_all();    // Call this once the trial has ended, to dismiss every actor and host.

  // Adds the actor's host to the cause of death. If that host cannot run actors of this role, the
  // host gets no more of them, and the death stops being fatal because another host is worth a try.
  void trace_to_host(const std::string& actor, ExitInfo& death);

  // Keeps actors of this role off the actor's host, unless that host is the head.
  void exclude_host_of(const std::string& actor, const std::string& why);

  // ---- Hosts

  void add_host(const std::string& host, const Join& join, Recovery recovery, Instant now);
  void heard(const std::string& host, const HostReport& report, Instant now);
  // Returns the actors that were running on the host.
  [[nodiscard]] std::vector<ActorId> remove_host(const std::string& host);
  [[nodiscard]] std::vector<std::string> hosts_silent_for(Duration time, Instant now) const;
  [[nodiscard]] bool is_silent(const std::string& host, Instant now) const;

  [[nodiscard]] std::optional<NodeJob> next_job();
  void finished(const NodeList& list, Instant now);
  void finished(const Resized& resized, Instant now) { autoscaler_.finished(resized, now); }

  void step_trained() { autoscaler_.reset_failures(); }

  // ---- Reports

  [[nodiscard]] std::vector<std::string> placed(Role role) const;
  // Returns the wait for a host, if an actor that training needs has none.
  [[nodiscard]] std::optional<Wait> waiting_for_host(Instant now) const;
  [[nodiscard]] std::optional<std::string> reason_to_give_up(Instant now) const;
  [[nodiscard]] std::vector<ActorView> actors(Instant now) const;
  [[nodiscard]] std::vector<HostView> hosts(Instant now) const;

 private:
  struct Shortage {
    std::string actor;  // The first actor of its role that has no device assignment.
    Instant since;
    // Whether the shortage has been reported to the user.
    bool told = false;
  };

  [[nodiscard]] const Demand& demand_for(const std::string& actor) const;
  [[nodiscard]] bool is_essential(const std::string& actor) const;
  void assign_devices(Instant now);
  void move_actors_off_head();
  [[nodiscard]] std::string why_unplaced(const std::string& actor) const;

  Processes& here_;
  Reporter& reporter_;
  Duration deadline_;
  // How long training may stall for a queued node before other nodes are given back.
  Duration timeout_;
  bool listens_;
  Demands demands_;
  ActorRegistry actor_registry_;
  Placer placer_;
  AgentRegistry agent_registry_;
  Autoscaler autoscaler_;
  std::map<Role, Shortage> shortages_;
  bool releasing_nodes_ =
      false;  // Whether nodes are being given back to make room for a queued node.
  bool routes_stale_ = true;
  bool ending_ = false;
};

}  // namespace sluice
