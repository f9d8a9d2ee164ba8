#pragma once

#include <string>
#include <vector>

namespace sluice {

// Runs this process as an actor without tensors: the manager, a rollout actor, a built-in task's
// worker, or the remote generation actor for an SGLang server.
[[noreturn]] void run_light_actor(const std::vector<std::string>& arguments);

}  // namespace sluice
