#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/protocol/role.h"
#include "runtime/cluster/placer.h"

// What a config asks of hosts.
namespace sluice {

struct Placement;
using Demands = std::map<Role, Demand>;

Demands demands_of(const Config& config, const Placement& placement);

// The config's own. Without any, Slurm and Ray get one for each role, that fits one of its actors.
std::vector<NodeType> node_types_of(const Config& config, const Placement& placement);

// If the host's GPUs will go unused, or are not there.
std::optional<std::string> gpu_warning(const std::string& host, const Capacity& capacity,
                                       const Demands& demands);

}  // namespace sluice
