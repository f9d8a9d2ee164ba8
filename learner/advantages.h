#pragma once

#include "learner/objective_options.h"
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

}  // namespace sluice
