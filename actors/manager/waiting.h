#pragma once

#include "actors/config/config.h"
#include "actors/manager/evaluation.h"
#include "actors/manager/ledger.h"
#include "actors/manager/server_list.h"
#include "actors/protocol/status.h"
#include "actors/protocol/supervision.h"

// These functions describe what the manager is waiting for, for its reports to the supervisor. A
// lease is the grant of one prompt to one rollout actor.
namespace sluice {

// Returns what holds up step `forming`. A wait for a lease is timed from the grant, and any other
// wait is timed from `since`.
Wait waiting_for(const GateOptions& gate, const Ledger& ledger, const ServerList& servers,
                 Step forming, Instant since, Instant now);
Wait waiting_for(const Evaluation& evaluation, const Ledger& ledger, const ServerList& servers,
                 Instant since, Instant now);

LeaseCounts survey(const Ledger& ledger, Instant now);

// Returns those of `actors` that neither hold an unfinished lease nor are generating for a lease.
std::set<ActorId> holding_nothing(std::set<ActorId> actors, const Ledger& ledger);

}  // namespace sluice
