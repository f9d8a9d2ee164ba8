#pragma once

#include <memory>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "runtime/cluster/node_pool.h"
#include "trial/folder.h"

namespace sluice {

// Sets up the pool that starts a trial's nodes, which are further hosts obtained from Slurm, Ray or
// this machine.

// Throws UserError if the programs that cluster.launcher needs are missing.
void check_launcher(const ClusterOptions& cluster);

// The pool's nodes join the trial at `address`.
std::unique_ptr<NodePool> make_node_pool(const Config& config, const Inputs& inputs,
                                         const TrialFolder& folder, const std::string& address);

}  // namespace sluice
