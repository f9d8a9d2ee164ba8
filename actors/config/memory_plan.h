#pragma once

#include <cstdint>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "model/spec/model_spec.h"

namespace sluice {

// Each process on a GPU has this much set aside for what is not a tensor: its CUDA context, the
// libraries' workspaces and the self-test.
inline constexpr double kGpuReserve = 1.5e9;

// What a launch on one machine settles, so that the longest prompt and sample fit.
struct MemoryPlan {
  Placement placement{};  // Its transport is shared memory if `auto`'s first choice had no room.
  bool recompute = false;
  // The most that each server's KV cache can have. On a GPU that is what the GPU's other tenants
  // leave free, and on the CPU a quarter of the memory for all servers.
  std::int64_t cache_tokens = 0;
};

// Throws UserError if the trial cannot fit: better said now than by a process that dies later.
MemoryPlan plan_memory(const Config& config, const ModelSpec& model, int longest_prompt,
                       const gpu::Survey& survey, std::int64_t host_bytes);

// The most bytes of tensors that this learner or server holds on its GPU.
double planned_bytes(const Config& config, const ModelSpec& model, int longest_prompt,
                     const MemoryPlan& plan, const std::string& actor);

// If the trial is open to other hosts, the launcher could not know this one. These then settle what
// is `auto` for an actor's share of it: the share that the actor asked for, or else a quarter of
// the host for a server and all of it for a learner. Otherwise they return what `inputs` has.
int cache_tokens_here(const Config& config, const ModelSpec& model, const Inputs& inputs,
                      std::optional<int> gpu, std::int64_t host_bytes);
bool recompute_here(const Config& config, const ModelSpec& model, const Inputs& inputs,
                    std::optional<int> gpu, std::int64_t host_bytes);

}  // namespace sluice
