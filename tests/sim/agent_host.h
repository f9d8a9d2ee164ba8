#pragma once

#include "tests/sim/launcher.h"

namespace sluice::sim {

// Adds a simulated process that runs the real NodeAgent, on a host that `launcher` has just
// admitted. The process ends when the agent leaves the trial.
Parent& add_agent(Stage& stage, LauncherHost& launcher, const Join& join, const ActorId& id);

}  // namespace sluice::sim
