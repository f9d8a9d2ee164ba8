#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "trial/folder.h"

// Trials live in $SLUICE_RUNS/EXPERIMENT/TRIAL, by default under ./runs.
namespace sluice {

fs::path runs_folder();

// Those of one experiment, or all if it is empty, by name. For a name that is not there, these
// throw UserError with the nearest that is.
std::vector<TrialFolder> find_trials(const std::string& experiment);
TrialFolder find_trial(const std::string& name_or_folder);
std::vector<TrialFolder> find_trial_or_trials(
    const std::string& name_or_folder);  // Of either kind.

// The checkpoint that `--step` names: a number, "last" or "best". Throws UserError.
Step find_checkpoint(const TrialFolder& folder, const std::string& wanted);

void check_format(const TrialFolder& folder);  // Throws UserError unless this release reads it.

}  // namespace sluice
