#pragma once

#include "actors/config/config.h"
#include "cli/process/actor_host.h"
#include "cli/process/stop_requests.h"

namespace sluice {

// Throws UserError unless each of generation.sglang answers as SGLang does, or Interrupted.
void check_sglang_servers(const Config& config, StopRequests& stop);

// Call it once the fronts are gone, and before live/ is. They may have been in an update.
void release_sglang_servers(const Config& config, StopRequests& stop);

[[noreturn]] void run_remote_generation(const ActorHost& host);

}  // namespace sluice
