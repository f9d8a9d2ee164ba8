#pragma once

#include "cli/process/actor_host.h"

namespace sluice {

// Sets its environment variables, so call it before any thread starts. What the user has set stays.
void configure_nccl(const ActorHost& host);

}  // namespace sluice
