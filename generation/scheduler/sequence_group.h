#pragma once

#include <span>
#include <vector>

#include "generation/scheduler/block_pool.h"
#include "generation/scheduler/samples.h"

namespace sluice {

// Tracks the KV cache blocks of one request. The prompt is cached once, in blocks that all its
// samples read. Each sample's own tokens start in a new block, so that a shared block is never
// written twice.
class SequenceGroup {
 public:
  explicit SequenceGroup(Request request);

  [[nodiscard]] const Samples& samples() const { return samples_; }
  [[nodiscard]] const Request& request() const { return samples_.request(); }
  [[nodiscard]] int prompt_length() const { return static_cast<int>(request().prompt.size()); }
  [[nodiscard]] int prompt_cached() const { return prompt_.cached; }
  [[nodiscard]] bool prefilling() const { return prompt_.cached < prompt_length(); }
  // Returns whether all of that sample is cached except for its newest token.
  [[nodiscard]] bool is_decoding(int sample) const;

  // The prefix cache: shares the blocks of the common prefix that `other` has cached or planned.
  // Call this before `start`. It does nothing and returns false unless the rest of the prompt and
  // each unfinished sample's next step would then fit.
  [[nodiscard]] bool match_prefix(const SequenceGroup& other, BlockPool& pool);
  // Allocates the prompt's blocks, and then the samples' blocks for as long as any are free.
  void start(BlockPool& pool);
  [[nodiscard]] bool reserve(int sample, BlockPool& pool);

  // These two methods free blocks but keep the tokens, whose keys and values are computed again
  // when needed.
  void evict(BlockPool& pool);
  [[nodiscard]] bool evict_last_sample_after(int sample, BlockPool& pool);

  // These two methods add at most `budget` tokens to `plan`, which is chunked prefill. They request
  // a sampled token once they reach the sequence's end.
  void plan_prompt(int budget, const BlockPool& pool, StepPlan& plan);
  void plan_sample(int sample, int budget, const BlockPool& pool, StepPlan& plan);

  // These two methods forward to Samples. A sample keeps its blocks while it is paused, and frees
  // them when it finishes.
  void append(int sample, SampledToken drawn, PolicyVersion version, BlockPool& pool);
  void resume(int sample, std::span<const Token> observation, BlockPool& pool);

 private:
  struct CachedSequence {
    BlockTable blocks;
    int cached = 0;

    void evict(BlockPool& pool) {
      pool.release(blocks);
      cached = 0;
    }
  };

  [[nodiscard]] int slots_needed(int sample) const;
  void request_sample(int sample, StepPlan& plan) const;

  Samples samples_;
  CachedSequence prompt_;
  std::vector<CachedSequence> sequences_;  // The blocks of each sample.
};

}  // namespace sluice
