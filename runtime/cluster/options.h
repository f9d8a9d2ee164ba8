#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cluster/resources.h"

namespace sluice {

enum class Launcher : std::uint8_t { kLocal, kSlurm, kRay };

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
  // Whether the actors are meant for other hosts too. If not, they must all fit this machine.
  [[nodiscard]] bool is_open() const { return has_nodes() || !listen.empty() || head.gpus; }
};

// Of a host or a node type. Throws UserError.
void check_host_name(const std::string& name);

}  // namespace sluice
