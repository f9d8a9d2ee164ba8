#pragma once

#include "actors/plan/memory_budget.h"

// If other hosts may join a trial, the launcher cannot know its machines. It then resolves only
// what all hosts must agree on, and each learner and server resolves the rest for its own host.
namespace sluice {

// The result has no budgets, and its cache is the largest that a server may have.
MemoryPlan plan_for_any_hosts(Config config, const Workload& workload, const gpu::Survey& survey);

// Resolves what is still `auto` for an actor of `role`, within its share of the host: the share
// that it asked for, or else a quarter of the host for a server and the whole host for a learner.
// For a server, the result has the size of the cache.
Config settle_on_this_host(Config config, const Workload& workload, const Inputs& inputs, Role role,
                           std::optional<int> gpu, std::int64_t host_bytes);

}  // namespace sluice
