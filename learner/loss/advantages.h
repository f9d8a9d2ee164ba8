#pragma once

#include <span>
#include <vector>

#include "learner/loss/objective_options.h"
#include "rollout/control/control_options.h"
#include "rollout/trajectory.h"

// Turns rewards into advantages: relative to the group (the samples of one prompt) for a language
// model, and by GAE for a control task.
namespace sluice {

struct MeanStd {
  double mean = 0;
  double deviation = 0;  // The sample standard deviation.
};

// Ignores missing rewards. At least one reward must be present.
MeanStd spread_of(const Rewards& rewards);

// A sample without a reward has no advantage.
Rewards group_advantages(const Rewards& rewards, Advantage kind);
// Returns the indices of the samples whose advantage, of whatever kind, is zero.
std::vector<int> samples_without_advantage(const Rewards& rewards);

// Computes generalized advantage estimation (GAE) for each transition. `values` holds the value of
// each observation acted on, and `reached` the value of the observation that followed. A truncated
// episode bootstraps from its last observation's value, and a terminated episode does not.
std::vector<float> generalized_advantages(const TransitionBatch& transition_batch,
                                          std::span<const float> values,
                                          std::span<const float> reached,
                                          const ControlOptions& options);

}  // namespace sluice
