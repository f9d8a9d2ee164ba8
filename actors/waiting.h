#pragma once

#include "actors/config.h"
#include "actors/evaluation.h"
#include "actors/ledger.h"
#include "actors/server_list.h"
#include "actors/status.h"
#include "actors/supervision.h"

// What a trial waits for.
namespace sluice {

// What holds up step `forming`. A wait that is not for a lease has lasted from `since`.
Wait waiting_for(const GateOptions& gate, const Ledger& ledger, const ServerList& servers,
                 Step forming, Instant since, Instant now);
Wait waiting_for(const Evaluation& evaluation, const Ledger& ledger, const ServerList& servers,
                 Instant since, Instant now);

LeaseSurvey survey(const Ledger& ledger, Instant now);

std::set<ActorId> holding_nothing(std::set<ActorId> actors, const Ledger& ledger);

// The same wait, with its true holder: one that is silent, another rank, or a broadcast.
Wait look_closer(const Wait& wait, const HeldUp& learner, const std::vector<ActorView>& actors);

}  // namespace sluice
