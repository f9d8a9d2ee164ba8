#pragma once

#include "tests/sim/launcher.h"

namespace sluice::sim {

// The real agent, on a host that `launcher` has just admitted. It ends when they part.
Parent& add_agent(Stage& stage, LauncherHost& launcher, const Join& join, const ActorId& id);

}  // namespace sluice::sim
