#include "generation/scheduler/sequence_group.h"

#include <algorithm>
#include <utility>

#include "runtime/base/errors.h"

namespace sluice {

SequenceGroup::SequenceGroup(Samples samples)
    : samples_(std::move(samples)), sequences_(samples_.request().samples) {}

// Scored tokens need logits, which the prefix cache does not hold.
void SequenceGroup::share_prefix(CachePools& pools) {
  const std::vector<TokenRange>& scored = request().scored;
  const std::span<const Token> prompt = request().prompt.span();
  if (!pools.caches_prefixes_of(prompt)) return;
  prompt_.share_prefix(scored.empty() ? prompt : prompt.first(scored.front().begin), pools);
}

int SequenceGroup::slots_needed(int sample) const {
  return samples_.finished(sample) || !request().scored.empty()
             ? 0
             : std::max(samples_.length(sample), 1);
}

bool SequenceGroup::rest_fits(const CachePools& pools) const {
  BlockCounts needed = pools.blocks_for(prompt_length() - prompt_.cached());
  for (int sample = 0; sample < request().samples; ++sample)
    needed += pools.blocks_for(slots_needed(sample));
  return needed.fits_in(pools.free());
}

void SequenceGroup::start(CachePools& pools) {
  const bool fits = prompt_.reserve(prompt_length(), pools);
  INVARIANT(fits);
  for (int sample = 0; sample < request().samples; ++sample) {
    if (!reserve(sample, pools)) return;
  }
}

// The prompt takes nothing new here, but frees what its last chunk has moved out of the window.
bool SequenceGroup::reserve(int sample, CachePools& pools) {
  return prompt_.reserve(prompt_length(), pools) &&
         sequences_[sample].reserve(slots_needed(sample), pools);
}

void SequenceGroup::evict(CachePools& pools) {
  for (CachedSequence& sequence : sequences_) sequence.evict(pools);
  prompt_.evict(pools);
}

bool SequenceGroup::evict_last_sample_after(int sample, CachePools& pools) {
  for (int victim = request().samples - 1; victim > sample; --victim) {
    if (!sequences_[victim].holds_blocks()) continue;
    sequences_[victim].evict(pools);
    return true;
  }
  return false;
}

void SequenceGroup::plan_prompt(int budget, CachePools& pools, StepPlan& plan) {
  const bool fits = prompt_.reserve(prompt_length(), pools);
  INVARIANT(fits);
  const int count = std::min(budget, prompt_length() - prompt_.cached());
  count_prefill(prompt_, count, plan);
  plan_span(request().prompt.span().subspan(prompt_.cached(), count), prompt_, nullptr, pools,
            plan);
  prompt_.cache_prefix(request().prompt.span(), pools);
  if (!request().scored.empty()) return request_scores(plan);
  if (prefilling()) return;
  for (int sample = 0; sample < request().samples; ++sample) {
    if (samples_.length(sample) == 0) request_sample(sample, plan);
  }
}

void SequenceGroup::plan_sample(int sample, int budget, const CachePools& pools, StepPlan& plan) {
  CachedSequence& sequence = sequences_[sample];
  const int count = std::min(budget, samples_.length(sample) - sequence.cached());
  if (!is_decoding(sample)) count_prefill(sequence, count, plan);
  plan_span(samples_.tokens(sample).subspan(sequence.cached(), count), sequence, &prompt_, pools,
            plan);
  if (sequence.cached() == samples_.length(sample)) request_sample(sample, plan);
}

bool SequenceGroup::reserve_ahead(int sample, CachePools& pools) {
  return sequences_[sample].reserve(samples_.length(sample) + 1, pools);
}

void SequenceGroup::plan_ahead(int sample, const CachePools& pools, StepPlan& plan) {
  plan_span(std::array<Token, 1>{}, sequences_[sample], &prompt_, pools, plan);
  request_sample(sample, plan);
}

void SequenceGroup::count_prefill(const CachedSequence& sequence, int tokens, StepPlan& plan) {
  const int repeated = sequence.repeated_among(tokens);
  prefill_.tokens += tokens;
  prefill_.repeated += repeated;
  plan.repeated_tokens += repeated;
}

int SequenceGroup::tokens_cached() const {
  int tokens = prompt_.cached();
  for (const CachedSequence& sequence : sequences_) tokens += sequence.cached();
  return tokens;
}

Completions SequenceGroup::completions() const {
  Completions result = samples_.completions();
  result.prefill = prefill_;
  return result;
}

// Adds the next `tokens` of `sequence` to the plan. `prompt` is what a sample follows, and is null
// if the sequence is the prompt itself.
void SequenceGroup::plan_span(std::span<const Token> tokens, CachedSequence& sequence,
                              const CachedSequence* prompt, const CachePools& pools,
                              StepPlan& plan) {
  const auto count = static_cast<int>(tokens.size());
  const CachedSequence* previous = sequence.cached() > 0 ? &sequence : prompt;
  sequence.advance(count);
  if (pools.window) {
    const int seen = count + *pools.window - 1;
    KvSlots context;
    if (prompt != nullptr) prompt->append_window_slots(seen - sequence.cached(), pools, context);
    sequence.append_window_slots(seen, pools, context);
    plan.window_spans.push_back({plan.batch.size(), count, std::move(context)});
  }
  KvSlots context;
  if (prompt != nullptr) prompt->append_slots(pools, context);
  sequence.append_slots(pools, context);
  plan.batch.add(
      tokens, std::move(context),
      {previous != nullptr ? previous->state_slot() : std::nullopt, sequence.state_slot()});
}

bool SequenceGroup::is_decoding(int sample) const {
  return !samples_.finished(sample) && !samples_.paused(sample) && samples_.length(sample) > 0 &&
         !prefilling() && sequences_[sample].cached() + 1 == samples_.length(sample);
}

void SequenceGroup::request_sample(int sample, StepPlan& plan) const {
  const int position = sequences_[sample].cached();
  // One random number picks a block of the vocabulary, and the other picks a token in that block.
  plan.sample_requests.push_back(
      {request().id,
       sample,
       plan.batch.size() - 1,
       request().temperature,
       {samples_.uniform(sample, position, 0), samples_.uniform(sample, position, 1)},
       request().temperature > 0 ? request().truncation : Truncation()});
}

// Asks for the log-prob of each scored token that the prompt's latest chunk predicts, unless it was
// found before a preemption.
void SequenceGroup::request_scores(StepPlan& plan) const {
  for (int index = 0; const auto [begin, end] : request().scored) {
    for (int position = begin; position < end && position <= prompt_.cached(); ++position) {
      if (index++ < samples_.length(0)) continue;
      plan.sample_requests.push_back({.request = request().id,
                                      .row = plan.batch.size() - prompt_.cached() + position - 1,
                                      .forced = request().prompt[position]});
    }
  }
}

void SequenceGroup::record_routing(int sample, const RoutingCache& cache, const CachePools& pools) {
  const bool follows_prompt = samples_.length(sample) == 0;
  KvSlots context;
  (follows_prompt ? prompt_ : sequences_[sample]).append_slots(pools, context);
  cache.complete(follows_prompt ? samples_.prompt_routing() : samples_.routing(sample), context,
                 follows_prompt ? prompt_length() : samples_.length(sample));
}

void SequenceGroup::append(int sample, const SampledToken& drawn, PolicyVersion version,
                           CachePools& pools) {
  samples_.append(sample, drawn, version);
  if (samples_.finished(sample)) sequences_[sample].evict(pools);
}

void SequenceGroup::resume(int sample, std::span<const Token> observation, CachePools& pools) {
  samples_.resume(sample, observation);
  if (samples_.finished(sample)) sequences_[sample].evict(pools);
}

}  // namespace sluice
