#pragma once

#include <span>
#include <vector>

#include "generation/block_pool.h"
#include "generation/request.h"
#include "generation/step_plan.h"

namespace sluice {

// A request in progress. Its prompt is cached once, in blocks that all its samples read. Each
// sample's own tokens start in a new block, so that a shared block is never written twice.
class SequenceGroup {
 public:
  explicit SequenceGroup(Request request);

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] int prompt_length() const { return static_cast<int>(request_.prompt.size()); }
  [[nodiscard]] bool prefilling() const { return prompt_cached_ < prompt_length(); }
  [[nodiscard]] bool finished(int sample) const { return samples_[sample].finished; }
  [[nodiscard]] bool paused(int sample) const { return samples_[sample].paused; }
  [[nodiscard]] int unfinished() const;
  [[nodiscard]] bool has_tokens() const { return !samples_.front().tokens.empty(); }

  // Blocks for the prompt and for each unfinished sample's next step.
  [[nodiscard]] int blocks_to_start(const BlockPool& pool) const;
  void start(BlockPool& pool);  // Takes the prompt's blocks, and the samples' as far as they last.
  [[nodiscard]] bool reserve(int sample, BlockPool& pool);
  // These give blocks back and keep the tokens, which are computed again when needed.
  void evict(BlockPool& pool);
  [[nodiscard]] bool evict_last_sample_after(int sample, BlockPool& pool);

  // These add at most `budget` tokens to `plan`, and a draw if they reach the sequence's end.
  void plan_prompt(int budget, const BlockPool& pool, StepPlan& plan);
  void plan_sample(int sample, int budget, const BlockPool& pool, StepPlan& plan);

  void append(int sample, Drawn drawn, PolicyVersion version, BlockPool& pool);
  // These take a paused sample. It keeps its blocks. A reply that leaves no room ends it.
  [[nodiscard]] Turn last_turn(int sample) const;
  void resume(int sample, std::span<const Token> reply, BlockPool& pool);
  [[nodiscard]] Completions completions() const;

 private:
  struct Sample {
    std::vector<Token> tokens;
    std::vector<float> logprobs;
    std::vector<PolicyVersion> versions;
    std::vector<Reply> replies;
    BlockTable blocks;
    int cached = 0;
    bool paused = false;
    bool finished = false;

    [[nodiscard]] int length() const { return static_cast<int>(tokens.size()); }
    [[nodiscard]] std::int64_t turn_start() const {
      return replies.empty() ? 0 : replies.back().start + replies.back().length;
    }
    [[nodiscard]] int room_needed() const { return finished ? 0 : std::max(length(), 1); }
    void evict(BlockPool& pool) {
      pool.release(blocks);
      cached = 0;
    }
  };

  void plan_draw(int sample, StepPlan& plan) const;
  [[nodiscard]] bool ends(Token token) const;

  Request request_;
  BlockTable prompt_blocks_;
  int prompt_cached_ = 0;
  std::vector<Sample> samples_;
};

}  // namespace sluice
