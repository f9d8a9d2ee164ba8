#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

// The jobs that the autoscaler gives a NodePool, each followed by its result. A node is a host that
// Sluice starts, such as a Slurm job, and its agent is the process that runs actors there.
namespace sluice {

struct Node {
  std::string name;      // The name under which the node's agent joins.
  std::string type;      // The node type, or empty if an earlier launch left the node behind.
  bool running = false;  // False while the node waits in its scheduler's queue.
};

struct ListNodes {
  static constexpr auto kName = "list nodes";
};
struct NodeList {
  std::vector<Node> nodes;
  std::string error{};
};

struct Resize {
  static constexpr auto kName = "resize";
  std::map<std::string, int> counts;  // The number of nodes that each type should end up with.
  std::vector<std::string> remove{};
};
struct Resized {
  std::vector<Node> started{};
  std::string error{};
};

using NodeJob = std::variant<ListNodes, Resize>;

}  // namespace sluice
