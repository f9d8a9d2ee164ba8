#include "generation/scheduler/sequence_group.h"

#include <algorithm>
#include <utility>

#include "runtime/base/errors.h"

namespace sluice {

SequenceGroup::SequenceGroup(Request request)
    : samples_(std::move(request)), sequences_(samples_.request().samples) {}

int SequenceGroup::slots_needed(int sample) const {
  return samples_.finished(sample) ? 0 : std::max(samples_.length(sample), 1);
}

bool SequenceGroup::match_prefix(const SequenceGroup& other, BlockPool& pool) {
  // The last token is never shared, since it must run to give the first logits.
  const auto own = request().prompt.span().first(prompt_length() - 1);
  const auto cached = other.request().prompt.span().first(other.prompt_.cached);
  const auto common = static_cast<int>(std::ranges::mismatch(own, cached).in1 - own.begin());
  const int shared = common / pool.block_size();
  int needed = pool.blocks_for(prompt_length()) - shared;
  for (int sample = 0; sample < request().samples; ++sample)
    needed += pool.blocks_for(slots_needed(sample));
  if (needed > pool.free()) return false;
  prompt_ = {pool.share(std::span(other.prompt_.blocks).first(shared)), shared * pool.block_size()};
  return true;
}

void SequenceGroup::start(BlockPool& pool) {
  const bool fits = pool.grow(prompt_.blocks, prompt_length());
  INVARIANT(fits);
  for (int sample = 0; sample < request().samples; ++sample) {
    if (!reserve(sample, pool)) return;
  }
}

bool SequenceGroup::reserve(int sample, BlockPool& pool) {
  return pool.grow(sequences_[sample].blocks, slots_needed(sample));
}

void SequenceGroup::evict(BlockPool& pool) {
  for (CachedSequence& run : sequences_) run.evict(pool);
  prompt_.evict(pool);
}

bool SequenceGroup::evict_last_sample_after(int sample, BlockPool& pool) {
  for (int victim = request().samples - 1; victim > sample; --victim) {
    if (sequences_[victim].blocks.empty()) continue;
    sequences_[victim].evict(pool);
    return true;
  }
  return false;
}

void SequenceGroup::plan_prompt(int budget, const BlockPool& pool, StepPlan& plan) {
  const int count = std::min(budget, prompt_length() - prompt_.cached);
  const auto chunk = request().prompt.span().subspan(prompt_.cached, count);
  prompt_.cached += count;
  KvSlots context;
  pool.append_slots(prompt_.blocks, prompt_.cached, context);
  plan.batch.add(chunk, std::move(context));
  if (prefilling()) return;
  for (int sample = 0; sample < request().samples; ++sample) {
    if (samples_.length(sample) == 0) request_sample(sample, plan);
  }
}

void SequenceGroup::plan_sample(int sample, int budget, const BlockPool& pool, StepPlan& plan) {
  CachedSequence& run = sequences_[sample];
  const int count = std::min(budget, samples_.length(sample) - run.cached);
  const auto chunk = samples_.tokens(sample).subspan(run.cached, count);
  run.cached += count;
  KvSlots context;
  pool.append_slots(prompt_.blocks, prompt_length(), context);
  pool.append_slots(run.blocks, run.cached, context);
  plan.batch.add(chunk, std::move(context));
  if (run.cached == samples_.length(sample)) request_sample(sample, plan);
}

bool SequenceGroup::is_decoding(int sample) const {
  return !samples_.finished(sample) && !samples_.paused(sample) && samples_.length(sample) > 0 &&
         !prefilling() && sequences_[sample].cached + 1 == samples_.length(sample);
}

void SequenceGroup::request_sample(int sample, StepPlan& plan) const {
  // One random number picks a block of the vocabulary, and the other picks a token in that block.
  plan.sample_requests.push_back({request().id,
                                  sample,
                                  plan.batch.size() - 1,
                                  request().temperature,
                                  {samples_.uniform(sample, 0), samples_.uniform(sample, 1)}});
}

void SequenceGroup::append(int sample, SampledToken drawn, PolicyVersion version, BlockPool& pool) {
  samples_.append(sample, drawn, version);
  if (samples_.finished(sample)) sequences_[sample].evict(pool);
}

void SequenceGroup::resume(int sample, std::span<const Token> observation, BlockPool& pool) {
  samples_.resume(sample, observation);
  if (samples_.finished(sample)) sequences_[sample].evict(pool);
}

}  // namespace sluice
