#pragma once

#include <string>
#include <vector>

#include "actors/plan/memory_plan.h"

// Finds the smallest changes with which a trial would fit. Each is tried on the planner.
namespace sluice {

using Remedy = std::vector<std::string>;  // These are `key=value` settings, to be made together.

// Returns each single change that is enough, or else one combination, or nothing. On a resume, it
// considers only the keys that may change.
std::vector<Remedy> remedies_for(const Config& config, const Workload& workload,
                                 const Machine& machine, bool is_resume);

// Returns the machine with the fewest GPUs on which the trial fits as it is, with the memory that
// its host then needs. The GPUs have the given machine's size, or 80 GB if no 16 of those would do.
std::optional<Machine> machine_that_fits(const Config& config, const Workload& workload,
                                         const Machine& machine);

}  // namespace sluice
