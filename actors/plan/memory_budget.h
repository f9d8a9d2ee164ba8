#pragma once

#include "actors/config/placement.h"
#include "actors/plan/workload.h"

// Adds up what one choice of settings takes on each GPU and on the host of one machine.
namespace sluice {

// Each process on a GPU has this many bytes set aside for what is not a tensor: its CUDA context,
// the libraries' workspaces and the self-test.
inline constexpr double kGpuReserve = 1.5e9;
// LibTorch's allocator cannot use every gap between its blocks. Short-lived tensors on a GPU
// therefore count as filling only this fraction of their room, and a KV cache takes only this
// fraction of the spare memory.
inline constexpr double kUsableShare = 0.9;
// A learner that runs out of memory ends the trial, and the reserve is only an estimate. So if it
// can, the plan leaves this fraction of a learner's GPU free.
inline constexpr double kMargin = 0.05;

struct Machine {
  gpu::Survey gpus;
  double memory = 0;  // The host's bytes.
};

struct MemoryUse {
  double bytes;
  std::string what;
};

// The memory of one GPU, or of the host.
struct Budget {
  std::optional<int> gpu;
  double available = 0;
  std::vector<std::string> tenants{};  // The actors on the GPU.
  std::vector<MemoryUse> uses{};       // The largest comes first.
  // If a learner and a server take turns, `uses` has the larger turn, and this has the smaller.
  std::vector<MemoryUse> other_turn{};

  [[nodiscard]] double needed() const;
  [[nodiscard]] double spare() const { return available - needed(); }
  [[nodiscard]] double margin() const;  // Returns the bytes that should stay free.
};

struct MemoryPlan {
  Config config;  // The plan has resolved each `auto` that it chooses, except the cache's size.
  Placement placement{};
  int cache_tokens = 0;  // The size of each server's KV cache.
  // Whether the host has room to copy a checkpoint that is unfinished when the next update comes.
  bool has_room_for_checkpoint = true;
  std::vector<Budget> gpus{};  // These are the GPUs that have a learner or a server.
  Budget host{};

  [[nodiscard]] double shortfall() const;  // Returns the bytes that are lacking, in all.
  [[nodiscard]] bool fits() const { return shortfall() == 0; }
  [[nodiscard]] bool keeps_margins() const;
};

// Resolves `learner.recompute`, sizes the KV cache, and takes any other `auto` as off. The cache
// gets what the other uses of its GPU leave free, or on the CPU up to a quarter of the host's
// memory. Throws UserError if the actors cannot be placed on the machine's GPUs.
MemoryPlan budget_memory(Config config, const Workload& workload, const Machine& machine);

}  // namespace sluice
