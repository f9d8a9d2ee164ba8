#pragma once

#include "actors/plan/memory_budget.h"

namespace sluice {

// Chooses what the config leaves `auto`, so that the longest prompt and sample fit on this machine:
// the numbers of learners and servers, how each holds the model, and the budgets. Of the choices
// that fit it takes the plainest, unless that starves the KV cache. If none fits, it returns the
// one that comes closest. Throws UserError if the actors cannot be placed at all.
MemoryPlan plan_memory(const Config& config, const Workload& workload, const Machine& machine);

// For a reproducible trial, resolves each `auto` that shapes a sum, without regard to how much
// memory or how many GPUs there are.
Config with_fixed_sums(Config config, const gpu::Survey& survey);

}  // namespace sluice
