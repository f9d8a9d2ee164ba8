#pragma once

#include <map>
#include <string>

#include "tests/sim/oracle.h"
#include "tests/sim/process_groups.h"
#include "tests/sim/world.h"

namespace sluice::sim {

// How often each rare thing has happened, by name.
using Counters = std::map<std::string, std::int64_t>;

// What every part of a simulation shares.
struct Stage {
  Stage(std::int64_t seed, Size size, World::Observer& observer, Counters& totals)
      : rng(seed), scenario(rng, size), world(rng, scenario, observer), counters(totals) {}

  Rng rng;
  Scenario scenario;
  SimDisk disk{rng};
  TrialFolder folder{"/"};
  World world;
  Oracle oracle{scenario, disk, folder};
  ProcessGroups process_groups{world, rng, scenario};
  std::map<int, SharedHandle> publications;  // The one that each learner's process has.
  Counters& counters;
};

}  // namespace sluice::sim
