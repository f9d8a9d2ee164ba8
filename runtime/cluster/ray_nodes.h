#pragma once

#include <memory>

#include "runtime/cluster/node_pool.h"
#include "runtime/os/process.h"

namespace sluice {

// Returns a provider that starts each node as a Ray placement group. `driver` runs
// python/run_ray.py, and all the nodes end when that process does.
std::unique_ptr<NodeProvider> ray_nodes(Command driver, fs::path log);

}  // namespace sluice
