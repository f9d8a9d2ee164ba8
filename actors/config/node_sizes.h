#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/protocol/role.h"
#include "model/spec/model_spec.h"

// Slurm holds a job to the CPUs and memory that it asked for. Where the config names no node types,
// the model decides what a learner and a server ask for.
namespace sluice {

// In tokens. It bounds the cache of a server that has such a job and no GPU.
std::int64_t most_cache_on_a_node(const Config& config, const ModelSpec& model,
                                  const Placement& placement);

// Throws UserError if a large model would go to the CPUs of Slurm's or Ray's nodes only
// because the launcher's own machine has no GPU.
std::map<Role, Resources> size_nodes(const Config& config, const ModelSpec& model,
                                     const Inputs& inputs);

}  // namespace sluice
