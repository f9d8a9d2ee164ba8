#pragma once

#include "actors/supervisor/supervisor.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/trial_claim.h"
#include "trial/history.h"

namespace sluice {

// What a launcher does once its actors have ended: writes model/, stores the trial's state and
// tells the user. A trial is not finished without its model, so the ending may be another.
Ending shut_down(const TrialFolder& folder, const History& history, Termination termination,
                 Instant launched, StopRequests& stop);

// In the place of shut_down, if the folder has been renamed or removed under the launcher.
Ending say_that_it_has_moved(const TrialClaim& claim, const History& history);

// Joins what every process of every traced launch has recorded.
void write_trace(const TrialFolder& folder);

}  // namespace sluice
