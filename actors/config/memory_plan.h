#pragma once

#include <cstdint>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "model/spec/model_spec.h"

// These functions divide GPU and host memory among a trial's processes before the processes start.
namespace sluice {

// Each process on a GPU has this many bytes set aside for what is not a tensor: its CUDA context,
// the libraries' workspaces and the self-test.
inline constexpr double kGpuReserve = 1.5e9;

// The choices that a launch on one machine makes so that the longest prompt and sample fit.
struct MemoryPlan {
  // The weight transport falls back to shared memory if the first choice of `auto` has no room.
  Placement placement{};
  bool recompute = false;
  // The largest KV cache that each server can have. On a GPU the cache gets what the GPU's other
  // processes leave free. On the CPU all servers share a quarter of the host's memory.
  std::int64_t cache_tokens = 0;
};

// Throws UserError if the trial cannot fit, which is better than a process that dies later.
MemoryPlan plan_memory(const Config& config, const ModelSpec& model, int longest_prompt,
                       const gpu::Survey& survey, std::int64_t host_bytes);

// Returns the peak bytes of tensors that this learner or server holds on its GPU.
double planned_bytes(const Config& config, const ModelSpec& model, int longest_prompt,
                     const MemoryPlan& plan, const std::string& actor);

// If other hosts may join the trial, the launcher could not plan for this host. These two functions
// then resolve `auto` for the actor's share of the host: the share that the actor asked for, or
// else a quarter of the host for a server and the whole host for a learner. If no other host may
// join, the functions return the values in `inputs`.
int cache_tokens_here(const Config& config, const ModelSpec& model, const Inputs& inputs,
                      std::optional<int> gpu, std::int64_t host_bytes);
bool recompute_here(const Config& config, const ModelSpec& model, const Inputs& inputs,
                    std::optional<int> gpu, std::int64_t host_bytes);

}  // namespace sluice
