#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cluster/resources.h"

namespace sluice {

// The `cluster.*` config section. The head is the launcher's own machine, and a node is a further
// host that the autoscaler starts.

enum class Launcher : std::uint8_t { kLocal, kSlurm, kRay };

// A kind of node that the autoscaler may start, with limits on how many there are.
struct NodeType {
  std::string name;
  ResourceOptions resources{};
  int min = 0;
  int max = 1;
  std::optional<double> cost{};
  std::vector<std::string> slurm_options{};
};

struct ClusterOptions {
  Launcher launcher = Launcher::kLocal;
  std::string listen;
  std::string key_file;
  std::string discovery;
  ResourceOptions head;
  std::vector<NodeType> node_types;
  Duration poll = std::chrono::seconds(5);
  Duration idle_timeout = std::chrono::seconds(10);
  std::string program;
  std::vector<std::string> slurm_options;
  std::string ray_python = "python3";

  void declare(OptionSet& options);

  [[nodiscard]] bool has_nodes() const {
    return launcher != Launcher::kLocal || !node_types.empty();
  }
  // Returns whether actors may run on other hosts too. If not, they must all fit this machine.
  [[nodiscard]] bool is_open() const { return has_nodes() || !listen.empty() || head.gpus; }
};

// Throws UserError unless `name` is a valid name for a host or a node type.
void check_host_name(const std::string& name);

}  // namespace sluice
