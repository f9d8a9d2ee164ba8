#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/cluster/node_pool.h"

namespace sluice {

// Returns a provider that starts each node as a Slurm job of its own, because a running job cannot
// grow. All the jobs are named `job_name`, by which a later launch finds the jobs that a killed
// launch left.
std::unique_ptr<NodeProvider> slurm_nodes(std::string job_name, std::vector<std::string> options);

// If this process runs in a Slurm job, has Slurm requeue that job. Throws std::runtime_error.
void requeue_own_job();

}  // namespace sluice
