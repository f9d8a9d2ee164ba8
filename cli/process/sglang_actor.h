#pragma once

#include "actors/config/config.h"
#include "cli/process/actor_host.h"
#include "cli/process/stop_requests.h"

namespace sluice {

// Connects a trial to external SGLang servers. Each server is driven over HTTP by one remote
// generation actor.

// Throws UserError unless each server in generation.sglang answers as SGLang does. May also throw
// Interrupted.
void check_sglang_servers(const Config& config, StopRequests& stop);

// Unpauses the servers, which may have been in a weight update. Call this after the remote
// generation actors have ended, and before the trial's live/ folder is removed.
void release_sglang_servers(const Config& config, StopRequests& stop);

[[noreturn]] void run_remote_generation(const ActorHost& host);

}  // namespace sluice
