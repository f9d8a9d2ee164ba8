#pragma once

#include <string>

#include "actors/config/config.h"
#include "actors/config/placement.h"
#include "cli/process/stop_requests.h"

namespace sluice {

// Finds this machine's GPUs, and describes how a trial uses them.

// Asks sluice-engine for the GPUs, since this program does not link CUDA. Throws Interrupted.
gpu::Survey survey_gpus(StopRequests& stop);
// Returns an empty survey if the config has no use for GPUs.
gpu::Survey survey_gpus(const Config& config, StopRequests& stop);
bool may_have_gpus();

// Returns lines for the console: where each actor computes, how weights travel, and any warnings.
std::string describe_placement(const Config& config, const Placement& placement,
                               const gpu::Survey& survey);

}  // namespace sluice
