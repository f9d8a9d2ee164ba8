#pragma once

#include <functional>

#include "actors/supervisor/supervisor.h"
#include "cli/launcher/prepare.h"
#include "cli/process/standby.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/trial_claim.h"
#include "trial/history.h"
#include "watch/loggers.h"

namespace sluice {

// Runs the supervisor, which places, watches and replaces a trial's actors, in the launcher's
// process.

// Writes the files that the actors start from. Call this before `supervise`.
void go_live(Prepared& prepared, const TrialFolder& folder);

// Starts a trial's actors and returns when the trial is over. No actor and no node is left on
// return. `store` receives the settings whenever a command has changed them.
Termination supervise(const Prepared& prepared, const TrialClaim& claim, History& history,
                      const std::function<void(const Config&)>& store, Loggers& loggers,
                      StopRequests& stop, Standbys standbys = {});

}  // namespace sluice
