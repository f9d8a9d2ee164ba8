#pragma once

#include <cstdint>

#include "actors/config.h"
#include "actors/inputs.h"
#include "model/architecture.h"

namespace sluice {

// How many tokens each server's KV cache can have. On a GPU that is what the GPU's other tenants
// leave free, and on the CPU a quarter of the memory for all servers. Throws UserError if weights
// and optimizer do not fit: better said now than by a process that dies later.
std::int64_t affordable_cache_tokens(const Config& config, const Architecture& model,
                                     const Placement& placement, const gpu::Survey& survey,
                                     std::int64_t host_bytes);

// What a server takes of `inputs.cache_tokens`. If the trial is open, the launcher could not know
// its host, and it keeps within its share of that: the one that it asked for, or else a quarter.
int cache_tokens_here(const Config& config, const Architecture& model, const Inputs& inputs,
                      std::optional<int> gpu, std::int64_t host_bytes);

}  // namespace sluice
