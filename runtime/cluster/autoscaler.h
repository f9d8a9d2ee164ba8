#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/cluster/node_jobs.h"
#include "runtime/cluster/options.h"
#include "runtime/cluster/placer.h"

namespace sluice {

// Decides how many nodes of each type a trial should have. A node is a host that Sluice starts,
// such as a Slurm job. Each round lists the nodes once and makes at most one request. The request
// gives absolute counts, so a request that is lost or repeated is harmless.
class Autoscaler {
 public:
  struct Settings {
    std::vector<NodeType> types;
    Duration poll{};
    Duration idle_timeout{};
    Duration startup{};  // How long a running node may take to join the trial.
  };
  // The state of the trial's hosts at the time of a round.
  struct ClusterState {
    const Placer& placer;
    std::set<std::string> busy;  // The hosts on which an actor runs or is about to.
    std::vector<Demand> unmet;
  };

  explicit Autoscaler(Settings settings);

  void tick(Instant now);
  [[nodiscard]] std::optional<NodeJob> next_job() { return std::exchange(job_, std::nullopt); }
  // Returns the nodes that are being removed, which must be given no actor from now on.
  std::vector<std::string> finished(const NodeList& list, const ClusterState& cluster_state,
                                    Instant now);
  void finished(const Resized& resized, Instant now);
  void joined(const std::string& host, Instant now);
  void reset_failures();  // Resets the failure count if no demand is unmet. Call this when work was
                          // done.

  [[nodiscard]] bool has_queued_nodes() const;
  // Returns the host's node type, or an empty string if the host is not a node.
  [[nodiscard]] std::string type_of(const std::string& host) const;
  // Tells the user what will be done about a demand that no host fits.
  [[nodiscard]] std::string describe_plan(const Demand& demand) const;
  [[nodiscard]] std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }
  // Returns an error once several attempts in a row to add a node have failed.
  [[nodiscard]] std::optional<std::string> fatal_error() const;

 private:
  struct Known {
    std::string type{};
    bool running = false;
    bool joined = false;
    bool used = false;
    Instant idle_since{};  // When the node was last queued, joined, or had an actor.
  };

  void refresh_nodes(const NodeList& list, const ClusterState& cluster_state, Instant now);
  bool should_terminate(const std::string& name, const Resize& so_far,
                        const ClusterState& cluster_state, Instant now);
  void make_room(const ClusterState& cluster_state, Resize& request) const;
  [[nodiscard]] const NodeType& type_named(const std::string& name) const;
  [[nodiscard]] std::vector<const NodeType*> candidates(const Demand& demand) const;
  void fail(const std::string& cause, Instant now);

  Settings settings_;  // The node types in these settings are sorted cheapest first.
  std::map<std::string, Known> nodes_;
  std::optional<NodeJob> job_;
  Instant next_round_;
  Instant hold_until_;  // No node is added before this time, which backs off after a failure.
  bool has_listed_ = false;
  bool all_demands_met_ = false;  // Whether every demand was met in the last round.
  int failures_ = 0;              // The number of consecutive failures to add a node.
  std::string last_failure_;
  std::vector<std::string> warnings_;
};

}  // namespace sluice
