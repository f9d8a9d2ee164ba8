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

// Decides how many nodes of each type there should be. A round lists the nodes once, and ends in
// one request at most. That gives absolute counts, so a request that is lost or repeated is
// harmless.
class Autoscaler {
 public:
  struct Settings {
    std::vector<NodeType> types;
    Duration poll{};
    Duration idle_timeout{};
    Duration startup{};  // For a running node to join.
  };
  // The trial, as of a round.
  struct Scene {
    const Placer& placer;
    std::set<std::string> busy;  // The hosts on which an actor runs or is about to.
    std::vector<Demand> unmet;
  };

  explicit Autoscaler(Settings settings);

  void tick(Instant now);
  [[nodiscard]] std::optional<NodeJob> next_job() { return std::exchange(job_, std::nullopt); }
  // Returns the nodes that it is removing, which must be given no actor from now on.
  std::vector<std::string> finished(const NodeList& list, const Scene& scene, Instant now);
  void finished(const Resized& resized, Instant now);
  void joined(const std::string& host, Instant now);
  void forgive();  // Work was done, so the nodes are sound unless some are lacking.

  [[nodiscard]] bool has_queued_nodes() const;
  [[nodiscard]] std::string type_of(const std::string& host) const;  // Empty if it is no node.
  [[nodiscard]] std::string outlook(const Demand& demand) const;     // For one that no host fits.
  [[nodiscard]] std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }
  [[nodiscard]] std::optional<std::string> fatal_error()
      const;  // If node after node came to nothing.

 private:
  struct Known {
    std::string type{};
    bool running = false;
    bool joined = false;
    bool used = false;
    Instant since{};  // When it was last queued, or last had an actor.
  };

  void take_stock(const NodeList& list, const Scene& scene, Instant now);
  bool is_to_go(const std::string& name, const Resize& so_far, const Scene& scene, Instant now);
  void make_room(const Scene& scene, Resize& request) const;
  [[nodiscard]] const NodeType& type_named(const std::string& name) const;
  [[nodiscard]] std::vector<const NodeType*> candidates(const Demand& demand) const;
  void fail(const std::string& cause, Instant now);

  Settings settings_;  // Its types are cheapest first.
  std::map<std::string, Known> nodes_;
  std::optional<NodeJob> job_;
  Instant next_round_;
  Instant hold_until_;  // No node is added before.
  bool has_listed_ = false;
  bool satisfied_ = false;  // As of the last round.
  int failures_ = 0;        // In a row.
  std::string last_failure_;
  std::vector<std::string> warnings_;
};

}  // namespace sluice
