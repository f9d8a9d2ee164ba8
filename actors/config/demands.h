#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/protocol/role.h"
#include "runtime/cluster/placer.h"

// These functions turn a config into demands: the CPUs, memory and GPUs that one actor of each role
// needs from its host.
namespace sluice {

struct Placement;
using Demands = std::map<Role, Demand>;

Demands demands_of(const Config& config, const Placement& placement);

// Returns the node types that the autoscaler may start. If the config lists none, Slurm and Ray get
// one type for each role, sized for one actor of that role.
std::vector<NodeType> node_types_of(const Config& config, const Placement& placement);

// Returns a warning if the host's GPUs will go unused, or if the host offers GPUs that it lacks.
std::optional<std::string> gpu_warning(const std::string& host, const Capacity& capacity,
                                       const Demands& demands);

}  // namespace sluice
