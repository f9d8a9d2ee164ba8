#pragma once

#include <vector>

#include "actors/manager/ledger.h"
#include "actors/manager/server_list.h"

namespace sluice {

// What an idle server takes: half of the longest queue, from its end, which its own server would
// reach last. It takes nothing that has been started, or that needs newer weights than it has.
std::vector<LeaseId> leases_to_steal(const Ledger& ledger, PolicyVersion thief_serves);

}  // namespace sluice
