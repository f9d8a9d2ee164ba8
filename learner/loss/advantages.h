#pragma once

#include <span>
#include <vector>

#include "learner/loss/objective_options.h"
#include "rollout/control/control_options.h"
#include "rollout/trajectory.h"

namespace sluice {

struct Spread {
  double mean = 0;
  double deviation = 0;  // The sample deviation.
};

// Of the rewards that are present, of which there are at least two.
Spread spread_of(const Rewards& rewards);

// A sample without a reward has no advantage.
Rewards group_advantages(const Rewards& rewards, Advantage kind);

// Generalized advantage estimation, for each of a segment's transitions. `values` are of the
// observations acted on, and `reached` of those that the steps led to: a truncated episode is worth
// its last observation's value, and a terminated one nothing more.
std::vector<float> generalized_advantages(const TransitionBatch& transition_batch,
                                          std::span<const float> values,
                                          std::span<const float> reached,
                                          const ControlOptions& options);

}  // namespace sluice
