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

// Writes the files that the actors start from. Call it first.
void go_live(Prepared& prepared, const TrialFolder& folder);

// Starts a trial's actors and stays until it is over. No actor and no node is left on return.
// `store` gets the settings whenever a command has changed them.
Termination supervise(const Prepared& prepared, const TrialClaim& claim, History& history,
                      const std::function<void(const Config&)>& store, Loggers& loggers,
                      StopRequests& stop, Standbys standbys = {});

}  // namespace sluice
