#pragma once

#include <span>

#include "actors/protocol/protocol.h"
#include "learner/jobs.h"
#include "learner/loss/objective_options.h"

namespace sluice {

// Returns a step's metrics, except those that only the manager knows, together with the samples to
// show from the batch's first group.
StepSummary summarize(Step step, std::span<const GroupReady> batch, const Updated& updated,
                      const Objective& objective);

}  // namespace sluice
