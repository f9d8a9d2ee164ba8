#pragma once

#include <memory>

#include "runtime/cluster/node_pool.h"
#include "runtime/os/process.h"

namespace sluice {

// Each node is a placement group. `driver` runs python/run_ray.py, with which they all end.
std::unique_ptr<NodeProvider> ray_nodes(Command driver, fs::path log);

}  // namespace sluice
