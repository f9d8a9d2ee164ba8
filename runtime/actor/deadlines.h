#pragma once

#include "runtime/base/clock.h"
#include "runtime/config/options.h"

namespace sluice {

// The `deadlines.*` config section: how long a process may take before it counts as failed.
struct Deadlines {
  Duration startup = std::chrono::minutes(10);
  Duration heartbeat = std::chrono::seconds(60);
  Duration computation = std::chrono::minutes(30);
  Duration broadcast = std::chrono::minutes(2);
  Duration placement = std::chrono::hours(6);

  void declare(OptionSet& options) {
    options.add(
        "deadlines.startup", startup, std::chrono::seconds(1),
        "A process may take this long to start, and a reward may take this long to be imported.");
    options.add("deadlines.heartbeat", heartbeat, std::chrono::seconds(2),
                "A process that is silent for longer than this counts as dead, and a lease that "
                "goes unreported for as long expires.");
    options.add("deadlines.computation", computation, std::chrono::seconds(1),
                "One decode step, micro-batch, load or save may take this long, after which its "
                "process counts as dead.");
    options.add("deadlines.broadcast", broadcast, std::chrono::seconds(1),
                "A broadcast of weights, or one chunk of a stream of weights, may take this long. "
                "A process that is in one transfer for twice as long is replaced.");
    options.add("deadlines.placement", placement, std::chrono::seconds(1),
                "The trial fails once training has stood still for this long because no host fits "
                "an actor.");
  }
};

}  // namespace sluice
