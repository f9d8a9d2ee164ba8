// Implements the autoscaler's rounds: reconcile with the list of nodes, remove the idle and lost
// nodes, and add nodes for the actors that no host fits.

#include "runtime/cluster/autoscaler.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace sluice {
namespace {

constexpr int kMaxFailedNodes = 4;

bool has_gpus(const NodeType* type) { return type->resources.gpus > 0; }

// Returns whether an empty node of this type could run the demand, and such a node may be started.
bool fits(const NodeType& type, const Demand& demand) {
  Placer one_node;
  one_node.add_host(type.name, {type.resources.amounts()});
  return type.max > 0 && one_node.place("it", demand);
}

}  // namespace

Autoscaler::Autoscaler(Settings settings) : settings_(std::move(settings)) {
  std::ranges::stable_sort(settings_.types, {}, [](const NodeType& type) {
    const Resources amounts = type.resources.amounts();
    return std::tuple(type.cost, amounts[kGpus], amounts[kCpus], amounts[kMemory],
                      amounts.named().size());
  });
}

void Autoscaler::tick(Instant now) {
  if (settings_.types.empty() || job_ || now < next_round_) return;
  next_round_ = now + settings_.poll;
  job_ = ListNodes{};
}

std::vector<std::string> Autoscaler::finished(const NodeList& list,
                                              const ClusterState& cluster_state, Instant now) {
  if (!list.error.empty()) {
    // A scheduler that has answered before is likely to answer again, so its error is only a
    // warning.
    has_listed_ ? warnings_.push_back(last_failure_ = list.error) : fail(list.error, now);
    return {};
  }
  has_listed_ = true;
  refresh_nodes(list, cluster_state, now);
  all_demands_met_ = cluster_state.unmet.empty();
  Resize request;
  for (const NodeType& type : settings_.types) request.counts[type.name] = 0;
  for (const auto& [name, node] : nodes_) {
    if (!node.type.empty()) ++request.counts[node.type];
  }
  // A request is made only if it removes a node or differs from these counts.
  const std::map<std::string, int> listed = request.counts;
  for (const auto& [name, node] : nodes_) {
    if (!should_terminate(name, request, cluster_state, now)) continue;
    request.remove.push_back(name);
    if (!node.type.empty()) --request.counts[node.type];
  }
  // The terminated nodes are forgotten first, so that make_room() does not count on them.
  for (const std::string& name : request.remove) nodes_.erase(name);
  if (now >= hold_until_) make_room(cluster_state, request);
  // make_room() may have cancelled queued nodes. They are forgotten too, or the next round would
  // report that they ended before they joined.
  for (const std::string& name : request.remove) nodes_.erase(name);
  if (!request.remove.empty() || request.counts != listed) job_ = request;
  return request.remove;
}

void Autoscaler::finished(const Resized& resized, Instant now) {
  for (const Node& node : resized.started)
    nodes_[node.name] = {.type = node.type, .idle_since = now};
  if (!resized.error.empty()) fail(resized.error, now);
}

void Autoscaler::joined(const std::string& host, Instant now) {
  if (!nodes_.contains(host)) return;
  nodes_[host].joined = true;
  nodes_[host].idle_since = now;
}

// Replaces the known nodes with the listed ones. A node that has vanished without joining counts as
// a failure.
void Autoscaler::refresh_nodes(const NodeList& list, const ClusterState& cluster_state,
                               Instant now) {
  std::map<std::string, Known> before = std::exchange(nodes_, {});
  for (const auto& [name, type, running] : list.nodes) {
    const auto old = before.extract(name);
    Known& node = nodes_[name] = old ? old.mapped() : Known{.idle_since = now};
    const bool busy = cluster_state.busy.contains(name);
    // A node is idle while it runs without an actor, so time in the queue counts toward neither the
    // startup deadline nor the idle timeout.
    if (busy || !running || !node.running) node.idle_since = now;
    node.used |= busy;
    node.type = type;
    node.running = running;
    // A node that is queued again after a preemption has to join again.
    node.joined = cluster_state.placer.hosts().contains(name) || (node.joined && running);
  }
  for (const auto& [name, node] : before) {
    if (node.joined) continue;
    fail(fmt::format("the node {0} ended before it joined. See logs/agent-{0}.log", name), now);
  }
}

// Returns whether the node is left over, late to join, lost, or idle and above its type's minimum.
// Call this once for each node in a round, because it also records a failure for a node that is
// late or was of no use.
bool Autoscaler::should_terminate(const std::string& name, const Resize& so_far,
                                  const ClusterState& cluster_state, Instant now) {
  const Known& node = nodes_.at(name);
  // A node without a type was left behind by an earlier launch.
  if (node.type.empty()) return true;
  if (!node.joined) {
    if (now - node.idle_since <= settings_.startup) return false;
    fail(fmt::format("the node {0} did not join within {1} (deadlines.startup). See "
                     "logs/agent-{0}.log",
                     name, duration_text(settings_.startup)),
         now);
    return true;
  }
  if (!cluster_state.placer.hosts().contains(name)) return true;  // The node was lost, or has left.
  const NodeType& type = type_named(node.type);
  if (now - node.idle_since < settings_.idle_timeout || so_far.counts.at(type.name) <= type.min) {
    return false;
  }
  // An idle node was of no use if a demand that its type should fit is still unmet, and the node
  // never had an actor or is barred to some kind of actor that failed there. Counting that as a
  // failure makes the autoscaler back off before it adds another.
  const auto fits_this_type = [&](const Demand& demand) { return fits(type, demand); };
  if (const auto demand = std::ranges::find_if(cluster_state.unmet, fits_this_type);
      demand != cluster_state.unmet.end() &&
      (!node.used || !cluster_state.placer.hosts().at(name).barred.empty())) {
    fail(fmt::format("the node {} was of no use: {}", name, cluster_state.placer.why_not(*demand)),
         now);
  }
  return true;
}

// Places the unmet demands on the nodes that are on their way, and requests a new node where that
// fails. The largest demands go first, since smaller demands may share their nodes. A queued node
// that no demand needs is cancelled.
void Autoscaler::make_room(const ClusterState& cluster_state, Resize& request) const {
  std::vector<Demand> demands = cluster_state.unmet;
  Placer future;
  // A node that is yet to be requested has no name, so it gets a number. The leading space keeps
  // that number apart from real host names, which cannot contain a space.
  const auto add_future_host = [&](const NodeType& type, const std::string& name = "") {
    future.add_host(name.empty() ? fmt::format(" {}", future.hosts().size()) : name,
                    {type.resources.amounts()});
  };
  for (const auto& [name, node] : nodes_) {
    // A node that has just joined takes no actor until it has heard from the launcher.
    if (!node.joined || !cluster_state.placer.hosts().at(name).reached)
      add_future_host(type_named(node.type), name);
  }
  for (const NodeType& type : settings_.types) {
    for (int& count = request.counts[type.name]; count < type.min; ++count) add_future_host(type);
  }
  std::ranges::stable_sort(demands, std::greater(), [](const Demand& demand) {
    return std::pair(demand.needs_gpu(), demand.amounts[kCpus]);
  });
  for (std::size_t index = 0; index < demands.size(); ++index) {
    demands[index].may_oversubscribe = false;
    const auto place = [&] { return future.place(std::to_string(index), demands[index]); };
    if (place()) continue;
    for (const NodeType* type : candidates(demands[index])) {
      if (request.counts[type->name] >= type->max) continue;
      ++request.counts[type->name];
      add_future_host(*type);
      place();
      break;
    }
  }
  for (const auto& [name, node] : nodes_) {
    if (node.joined || node.running || !future.hosts().at(name).tenants.empty()) continue;
    if (request.counts[node.type] <= type_named(node.type).min) continue;
    --request.counts[node.type];
    request.remove.push_back(name);
  }
}

// Returns the node types that fit the demand. Types with GPUs are left out if a type without GPUs
// fits.
std::vector<const NodeType*> Autoscaler::candidates(const Demand& demand) const {
  std::vector<const NodeType*> types;
  for (const NodeType& type : settings_.types) {
    if (fits(type, demand)) types.push_back(&type);
  }
  if (!std::ranges::all_of(types, has_gpus)) std::erase_if(types, has_gpus);
  return types;
}

const NodeType& Autoscaler::type_named(const std::string& name) const {
  return *std::ranges::find(settings_.types, name, &NodeType::name);
}

std::string Autoscaler::type_of(const std::string& host) const {
  const auto node = nodes_.find(host);
  return node == nodes_.end() ? "" : node->second.type;
}

std::string Autoscaler::describe_plan(const Demand& demand) const {
  if (settings_.types.empty()) return "";
  const std::vector<const NodeType*> types = candidates(demand);
  if (types.empty()) return "No type in cluster.node_types fits it";
  std::ptrdiff_t room = 0;
  for (const NodeType* type : types) {
    room += type->max;
    for (const auto& [name, node] : nodes_) {
      if (node.type != type->name) continue;
      if (!node.joined)
        return fmt::format("The node {} is {}", name, node.running ? "starting" : "queued");
      --room;
    }
  }
  if (room <= 0) return "The node types that fit it are at their max";
  return last_failure_.empty() ? "A node will be added" : "Adding a node failed: " + last_failure_;
}

bool Autoscaler::has_queued_nodes() const {
  return std::ranges::any_of(
      nodes_, [](const auto& node) { return !node.second.running && !node.second.joined; });
}

// This is called after each trained step. Training may go on while some actor still lacks a host,
// so a step shows that adding nodes works only if every demand is met.
void Autoscaler::reset_failures() {
  if (!all_demands_met_) return;
  failures_ = 0;
  last_failure_.clear();
}

std::optional<std::string> Autoscaler::fatal_error() const {
  if (failures_ < kMaxFailedNodes) return std::nullopt;
  return fmt::format("{} tries to add a node came to nothing. In the last, {}", failures_,
                     last_failure_);
}

// Nodes that were requested together fail together, so their failures count once.
void Autoscaler::fail(const std::string& cause, Instant now) {
  warnings_.push_back(last_failure_ = cause);
  if (now < hold_until_) return;
  hold_until_ = now + (settings_.poll * (1 << std::min(failures_++, kMaxFailedNodes)));
}

}  // namespace sluice
