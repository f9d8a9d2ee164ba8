#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "trial/folder.h"

namespace sluice {

// An actor was replaced, or the trial went on from a checkpoint.
struct Restart {
  Step step;  // That training had reached.
  std::string time;
  std::string text;
};

// They are for people, and no recovery cuts them. If the disk is full, one goes unrecorded.
void record_restart(const TrialFolder& folder, Step step, const std::string& text);
std::vector<Restart> read_restarts(const TrialFolder& folder);

}  // namespace sluice
