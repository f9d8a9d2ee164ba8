#pragma once

#include <span>
#include <vector>

#include "generation/scheduler/cached_sequence.h"
#include "generation/scheduler/routing_cache.h"
#include "generation/scheduler/samples.h"

namespace sluice {

// Tracks the KV cache blocks of one request. The prompt is cached once, in blocks that all its
// samples read. Each sample's own tokens start in a new block, so that a shared block is never
// written twice. A recurrent layer's state forks likewise: the prompt's last state is kept, and
// each sample starts from it.
class SequenceGroup {
 public:
  explicit SequenceGroup(Samples samples);

  [[nodiscard]] const Samples& samples() const { return samples_; }
  [[nodiscard]] const Request& request() const { return samples_.request(); }
  [[nodiscard]] int prompt_length() const { return static_cast<int>(request().prompt.size()); }
  [[nodiscard]] int prompt_cached() const { return prompt_.cached(); }
  [[nodiscard]] bool prefilling() const { return prompt_.cached() < prompt_length(); }
  // Returns whether all of that sample is cached except for its newest token.
  [[nodiscard]] bool is_decoding(int sample) const;

  [[nodiscard]] int tokens_cached() const;  // This counts the prompt and all samples.

  [[nodiscard]] Completions completions() const;

  // Takes the blocks of the prompt that the prefix cache has. Then call `start` or `evict`.
  void share_prefix(CachePools& pools);
  // Returns whether the rest of the prompt and each unfinished sample's next step would fit.
  [[nodiscard]] bool rest_fits(const CachePools& pools) const;
  // Allocates the prompt's blocks, and then the samples' blocks for as long as any are free.
  void start(CachePools& pools);
  [[nodiscard]] bool reserve(int sample, CachePools& pools);

  // These two methods free blocks but keep the tokens, whose keys and values are computed again
  // when needed.
  void evict(CachePools& pools);
  [[nodiscard]] bool evict_last_sample_after(int sample, CachePools& pools);

  // These two methods add at most `budget` tokens to `plan`, which is chunked prefill. They request
  // a sampled token once they reach the sequence's end.
  void plan_prompt(int budget, CachePools& pools, StepPlan& plan);
  void plan_sample(int sample, int budget, const CachePools& pools, StepPlan& plan);
  // These two are for a sample whose next token is still being drawn. The first takes that token's
  // slot if it can, and the second adds a placeholder for the token to `plan`.
  [[nodiscard]] bool reserve_ahead(int sample, CachePools& pools);
  void plan_ahead(int sample, const CachePools& pools, StepPlan& plan);

  // Records the routing under which the sample's next token was drawn. Call this before `append`.
  // What is recorded stays, even if new weights route the same tokens differently.
  void record_routing(int sample, const RoutingCache& cache, const CachePools& pools);

  // These two methods forward to Samples. A sample keeps its blocks while it is paused, and frees
  // them when it finishes.
  void append(int sample, const SampledToken& drawn, PolicyVersion version, CachePools& pools);
  void resume(int sample, std::span<const Token> observation, CachePools& pools);

 private:
  void count_prefill(const CachedSequence& sequence, int tokens, StepPlan& plan);
  [[nodiscard]] int slots_needed(int sample) const;
  static void plan_span(std::span<const Token> tokens, CachedSequence& sequence,
                        const CachedSequence* prompt, const CachePools& pools, StepPlan& plan);
  void request_sample(int sample, StepPlan& plan) const;
  void request_scores(StepPlan& plan) const;

  Samples samples_;
  CachedSequence prompt_;
  std::vector<CachedSequence> sequences_;  // The blocks of each sample.
  PrefillCounts prefill_;
};

}  // namespace sluice
