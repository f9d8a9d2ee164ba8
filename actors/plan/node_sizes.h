#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/plan/workload.h"
#include "actors/protocol/role.h"

// These functions size the nodes that the autoscaler starts. Slurm limits a job to the CPUs and
// memory that the job asked for. If the config names no node types, the model's size decides what a
// learner and a server ask for.
namespace sluice {

// Returns the most tokens of KV cache for a server that runs on such a node without a GPU.
int most_cache_on_a_node(const Config& config, const Workload& workload,
                         const Placement& placement);

// Returns the resources that each role asks for. Throws UserError if a large model would run on the
// CPUs of Slurm or Ray nodes only because the launcher's own machine has no GPU.
std::map<Role, Resources> size_nodes(const Config& config, const Workload& workload,
                                     const Inputs& inputs);

}  // namespace sluice
