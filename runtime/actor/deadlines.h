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
    options.add("deadlines.startup", startup, std::chrono::seconds(1),
                "How long a process may take to start, or a reward to be imported.");
    options.add("deadlines.heartbeat", heartbeat, std::chrono::seconds(2),
                "How long a process may be silent, or a lease go unreported.");
    options.add("deadlines.computation", computation, std::chrono::seconds(1),
                "How long one decode step, micro-batch, load or save may take.");
    options.add("deadlines.broadcast", broadcast, std::chrono::seconds(1),
                "How long a broadcast of weights, or one chunk of a stream, may take. A process "
                "that is in one transfer for twice as long is replaced.");
    options.add("deadlines.placement", placement, std::chrono::seconds(1),
                "How long training may stand still because no host fits an actor.");
  }
};

}  // namespace sluice
