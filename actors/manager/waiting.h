#pragma once

#include "actors/config/config.h"
#include "actors/manager/evaluation.h"
#include "actors/manager/ledger.h"
#include "actors/manager/server_list.h"
#include "actors/protocol/status.h"
#include "actors/protocol/supervision.h"

// What a trial waits for.
namespace sluice {

// What holds up step `forming`. A wait that is not for a lease has lasted from `since`.
Wait waiting_for(const GateOptions& gate, const Ledger& ledger, const ServerList& servers,
                 Step forming, Instant since, Instant now);
Wait waiting_for(const Evaluation& evaluation, const Ledger& ledger, const ServerList& servers,
                 Instant since, Instant now);

LeaseSurvey survey(const Ledger& ledger, Instant now);

std::set<ActorId> holding_nothing(std::set<ActorId> actors, const Ledger& ledger);

}  // namespace sluice
