#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "trial/folder.h"

namespace sluice {

// A row of logs/restarts.jsonl, which records that an actor was replaced or that the trial
// continued from a checkpoint.
struct Restart {
  Step step;  // The step that training had reached.
  std::string time;
  std::string text;
};

// These records are for people, so a return to a checkpoint does not remove them. If the disk is
// full, the restart goes unrecorded.
void record_restart(const TrialFolder& folder, Step step, const std::string& text);
std::vector<Restart> read_restarts(const TrialFolder& folder);

}  // namespace sluice
