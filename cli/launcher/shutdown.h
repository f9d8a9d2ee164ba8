#pragma once

#include "actors/supervisor/supervisor.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/trial_claim.h"
#include "trial/history.h"

namespace sluice {

// Ends a launch once its actors have ended: writes model/, stores the trial's state and tells the
// user. A trial is not finished without its model, so the returned ending may differ from
// `termination`.
Ending shut_down(const TrialFolder& folder, const History& history, Termination termination,
                 Instant launched, StopRequests& stop);

// Call this instead of shut_down if the trial's folder was renamed or removed while the trial ran.
Ending say_that_it_has_moved(const TrialClaim& claim, const History& history);

// Merges the traces of every process of every traced launch into trace.json.
void write_trace(const TrialFolder& folder);

}  // namespace sluice
