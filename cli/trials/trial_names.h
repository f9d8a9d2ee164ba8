#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "trial/folder.h"

// Finds trials and checkpoints from the names that a user types.
// Trials live in $SLUICE_RUNS/EXPERIMENT/TRIAL, by default under ./runs.
namespace sluice {

fs::path runs_folder();

// Returns an absolute path without "." or "..", and without a last "/". A link is kept unless a
// ".." comes after it, since that leads out of the link's target.
fs::path normal_path(const fs::path& path);

// Returns the trials of one experiment, or all trials if `experiment` is empty, sorted by name. For
// an unknown name, these three functions throw a UserError that suggests the nearest name.
std::vector<TrialFolder> find_trials(const std::string& experiment);
TrialFolder find_trial(const std::string& name_or_folder);
// Accepts either a trial or an experiment.
std::vector<TrialFolder> find_trial_or_trials(const std::string& name_or_folder);

// Returns the checkpoint that `--step` names: a number, "last" or "best". Throws UserError.
Step find_checkpoint(const TrialFolder& folder, const std::string& wanted);

// Throws UserError unless this release can read the trial's format.
void check_format(const TrialFolder& folder);

}  // namespace sluice
