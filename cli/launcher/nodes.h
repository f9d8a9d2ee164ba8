#pragma once

#include <memory>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "runtime/cluster/node_pool.h"
#include "trial/folder.h"

namespace sluice {

void check_launcher(
    const ClusterOptions& cluster);  // Throws UserError if its programs are missing.

// Its nodes join the trial at `address`.
std::unique_ptr<NodePool> make_node_pool(const Config& config, const Inputs& inputs,
                                         const TrialFolder& folder, const std::string& address);

}  // namespace sluice
