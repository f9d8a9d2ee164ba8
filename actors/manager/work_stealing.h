#pragma once

#include <vector>

#include "actors/manager/ledger.h"
#include "actors/manager/server_list.h"

namespace sluice {

// Chooses the leases (prompts granted to rollout actors) that an idle generation server takes over.
// The server takes half of the longest queue, from the end that the queue's own server would reach
// last. It takes no lease that has started or that needs a newer version than `thief_serves`.
std::vector<LeaseId> leases_to_steal(const Ledger& ledger, PolicyVersion thief_serves);

}  // namespace sluice
