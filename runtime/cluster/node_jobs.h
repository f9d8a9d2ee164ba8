#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

// What the autoscaler asks of a NodePool, each with its result.
namespace sluice {

struct Node {
  std::string name;      // Its agent joins under this.
  std::string type;      // Empty if an earlier launch left it behind.
  bool running = false;  // Otherwise it waits in its scheduler's queue.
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
  std::map<std::string, int> counts;  // For every type: how many are to be left.
  std::vector<std::string> remove{};
};
struct Resized {
  std::vector<Node> started{};
  std::string error{};
};

using NodeJob = std::variant<ListNodes, Resize>;

}  // namespace sluice
