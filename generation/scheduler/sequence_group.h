#pragma once

#include <span>
#include <vector>

#include "generation/scheduler/block_pool.h"
#include "generation/scheduler/samples.h"

namespace sluice {

// A request's place in the cache. Its prompt is cached once, in blocks that all its samples read.
// Each sample's own tokens start in a new block, so that a shared block is never written twice.
class SequenceGroup {
 public:
  explicit SequenceGroup(Request request);

  [[nodiscard]] const Samples& samples() const { return samples_; }
  [[nodiscard]] const Request& request() const { return samples_.request(); }
  [[nodiscard]] int prompt_length() const { return static_cast<int>(request().prompt.size()); }
  [[nodiscard]] int prompt_cached() const { return prompt_.cached; }
  [[nodiscard]] bool prefilling() const { return prompt_.cached < prompt_length(); }
  // Whether all of that sample is cached but the token that was drawn last.
  [[nodiscard]] bool is_decoding(int sample) const;

  // Before `start`: shares what `other` has cached or planned of its prompt. Does nothing, and is
  // false, unless the rest of the prompt and each unfinished sample's next step would then fit.
  [[nodiscard]] bool match_prefix(const SequenceGroup& other, BlockPool& pool);
  void start(BlockPool& pool);  // Takes the prompt's blocks, and the samples' as far as they last.
  [[nodiscard]] bool reserve(int sample, BlockPool& pool);

  // These give blocks back and keep the tokens, which are computed again when needed.
  void evict(BlockPool& pool);
  [[nodiscard]] bool evict_last_sample_after(int sample, BlockPool& pool);

  // These add at most `budget` tokens to `plan`, and a draw if they reach the sequence's end.
  void plan_prompt(int budget, const BlockPool& pool, StepPlan& plan);
  void plan_sample(int sample, int budget, const BlockPool& pool, StepPlan& plan);

  // As in Samples. A sample keeps its blocks while it is paused, and until it is finished.
  void append(int sample, SampledToken drawn, PolicyVersion version, BlockPool& pool);
  void resume(int sample, std::span<const Token> reply, BlockPool& pool);

 private:
  struct Run {
    BlockTable blocks;
    int cached = 0;

    void evict(BlockPool& pool) {
      pool.release(blocks);
      cached = 0;
    }
  };

  [[nodiscard]] int room_needed(int sample) const;
  void request_sample(int sample, StepPlan& plan) const;

  Samples samples_;
  Run prompt_;
  std::vector<Run> runs_;  // Of the samples.
};

}  // namespace sluice
