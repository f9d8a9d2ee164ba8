#pragma once

#include <memory>

#include "tests/sim/stage.h"

namespace sluice::sim {

// Returns a simulated process that runs the real actor that `origin` names, in the real driver,
// with an engine that does no arithmetic.
std::unique_ptr<Process> make_host(Stage& stage, const Origin& origin, int worker_pid);

// These functions require a process that make_host() made for the matching role.
void tell_of_dead_worker(Process& rollout, const ExitInfo& death);
void swallow_request(Process& server, RequestId request);

}  // namespace sluice::sim
