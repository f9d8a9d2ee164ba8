#pragma once

#include "cli/process/actor_host.h"

namespace sluice {

// Sets NCCL's environment variables, so call this before any thread starts. Variables that the user
// has set are kept.
void configure_nccl(const ActorHost& host);

}  // namespace sluice
