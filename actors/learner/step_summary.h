#pragma once

#include <span>

#include "actors/protocol/protocol.h"
#include "learner/jobs.h"

namespace sluice {

// A step's metrics, but for those that only the manager knows, and its first group's samples.
StepSummary summarize(Step step, std::span<const GroupReady> batch, const Updated& updated);

}  // namespace sluice
