#pragma once

#include "actors/plan/cache_sizes.h"
#include "actors/plan/pass_memory.h"
#include "actors/plan/workload.h"

namespace sluice {

// Estimates the bytes of tensors that each tensor-parallel rank of a generation server holds. A
// setting that is still `auto` counts as off. The config and the workload must outlive this object.
class ServerMemory {
 public:
  ServerMemory(const Config& config, const Workload& workload, bool on_gpu);
  ServerMemory(const ServerMemory&) = delete;
  ServerMemory& operator=(const ServerMemory&) = delete;

  [[nodiscard]] double frozen() const;  // Returns the frozen model under LoRA.
  // Returns the weights being served and those arriving, with frozen().
  [[nodiscard]] double weights() const;
  [[nodiscard]] double step(int cache_tokens) const;  // Returns what a step, or a transfer, adds.
  [[nodiscard]] const CacheSizes& cache() const { return cache_; }
  [[nodiscard]] double peak(int cache_tokens) const {
    return weights() + step(cache_tokens) + cache_.bytes(cache_tokens);
  }

  // These two return the sizes, in tokens, of a cache for the longest prompt with one sample, and
  // for all the groups that can be in flight.
  [[nodiscard]] int least_cache_tokens() const;
  [[nodiscard]] int most_cache_tokens() const;

 private:
  [[nodiscard]] std::int64_t in_blocks(std::int64_t tokens) const;
  [[nodiscard]] std::vector<int> table_widths(const SchedulerOptions& scheduling) const;
  [[nodiscard]] double standing_inputs(const SchedulerOptions& scheduling) const;
  [[nodiscard]] double temporaries(const SchedulerOptions& scheduling, double tokens, double spans,
                                   double draws, BatchKind kind) const;

  const Config& config_;
  const Workload& workload_;
  int ranks_;
  ModelSpec model_;  // This is one rank's share of the model.
  PassMemory pass_;
  CacheSizes cache_;
};

}  // namespace sluice
