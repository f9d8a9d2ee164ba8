#pragma once

#include <map>
#include <string>

#include "tests/sim/oracle.h"
#include "tests/sim/process_groups.h"
#include "tests/sim/world.h"

namespace sluice::sim {

// The number of times that each rare event has happened, by the event's name.
using Counters = std::map<std::string, std::int64_t>;

// The state that all parts of one simulation share.
struct Stage {
  Stage(std::int64_t seed, Size size, bool only_reproducible, World::Observer& observer,
        Counters& totals)
      : rng(seed),
        scenario(rng, size, only_reproducible),
        world(rng, scenario, observer),
        counters(totals) {}

  Rng rng;
  Scenario scenario;
  // The calls of the reward that each worker is running. This must outlive the world's processes.
  std::map<const Process*, int> reward_calls;
  SimDisk disk{rng};
  TrialFolder folder{"/"};
  World world;
  Oracle oracle{scenario, disk, folder};
  ProcessGroups process_groups{world, rng, scenario};
  // The weights that each learner process currently publishes, by pid.
  std::map<int, SharedHandle> publications;
  std::map<int, WeightsId> own_weights;  // What each learner's own memory holds, by pid.
  std::set<int> caches;                  // The pids of the servers that hold a KV cache.
  Counters& counters;
};

}  // namespace sluice::sim
