#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/cluster/node_pool.h"

namespace sluice {

// A running job cannot grow, so each node is a job of its own. All have the name `job_name`, by
// which a later launch finds those that a killed one left.
std::unique_ptr<NodeProvider> slurm_nodes(std::string job_name, std::vector<std::string> options);

// If this process is in a job, has Slurm queue that job again. Throws std::runtime_error.
void requeue_own_job();

}  // namespace sluice
