#pragma once

#include "rollout/trajectory.h"
#include "trial/folder.h"
#include "watch/html.h"

namespace sluice {

// Returns the report's view of a trial's samples, from the first step, the last step and a few
// steps between. An episode is shown as its whole conversation.
Html samples_of(const TrialFolder& trial, Step last_step);

}  // namespace sluice
