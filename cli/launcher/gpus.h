#pragma once

#include <string>

#include "actors/config/config.h"
#include "actors/config/placement.h"
#include "cli/process/stop_requests.h"

namespace sluice {

// Asks sluice-engine, since this program links no CUDA. Throws Interrupted.
gpu::Survey survey_gpus(StopRequests& stop);
gpu::Survey survey_gpus(const Config& config, StopRequests& stop);  // If it has a use for any.
bool may_have_gpus();

// Lines for the console: where each actor computes, how weights travel, and any warnings.
std::string describe_placement(const Config& config, const Placement& placement,
                               const gpu::Survey& survey);

}  // namespace sluice
