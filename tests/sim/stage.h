#pragma once

#include <map>
#include <string>

#include "tests/sim/oracle.h"
#include "tests/sim/teams.h"
#include "tests/sim/world.h"

namespace sluice::sim {

// How often each rare thing has happened, by name.
using Counters = std::map<std::string, std::int64_t>;

// What every part of a simulation shares.
struct Stage {
  Stage(std::int64_t seed, Size size, World::Observer& observer, Counters& tally)
      : dice(seed), scenario(dice, size), world(dice, scenario, observer), counters(tally) {}

  Dice dice;
  Scenario scenario;
  SimDisk disk{dice};
  TrialFolder folder{"/"};
  World world;
  Oracle oracle{scenario, disk, folder};
  Teams teams{world, dice, scenario};
  std::map<int, SharedHandle> publications;  // The one that each learner's process has.
  Counters& counters;
};

}  // namespace sluice::sim
