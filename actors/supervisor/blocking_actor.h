#pragma once

#include <vector>

#include "actors/protocol/status.h"
#include "actors/protocol/supervision.h"

namespace sluice {

// The manager knows only which actor it waits for. This function returns that wait with the actor
// that is really to blame: a silent actor, another learner rank, or a generation server that holds
// up a weight broadcast.
Wait with_blocking_actor(const Wait& wait, const LearnerWaitReport& learner,
                         const std::vector<ActorView>& actors);

}  // namespace sluice
