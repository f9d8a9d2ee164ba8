#include "generation/sequence_group.h"

#include <algorithm>
#include <utility>

#include "runtime/errors.h"
#include "runtime/random.h"

namespace sluice {

SequenceGroup::SequenceGroup(Request request)
    : request_(std::move(request)), samples_(request_.samples) {}

int SequenceGroup::unfinished() const {
  return static_cast<int>(std::ranges::count(samples_, false, &Sample::finished));
}

int SequenceGroup::blocks_to_start(const BlockPool& pool) const {
  int blocks = pool.blocks_for(prompt_length());
  for (const Sample& sample : samples_) blocks += pool.blocks_for(sample.room_needed());
  return blocks;
}

void SequenceGroup::start(BlockPool& pool) {
  const bool fits = pool.grow(prompt_blocks_, prompt_length());
  INVARIANT(fits);
  for (int sample = 0; sample < request_.samples; ++sample) {
    if (!reserve(sample, pool)) return;
  }
}

bool SequenceGroup::reserve(int sample, BlockPool& pool) {
  return pool.grow(samples_[sample].blocks, samples_[sample].room_needed());
}

void SequenceGroup::evict(BlockPool& pool) {
  for (Sample& sample : samples_) sample.evict(pool);
  pool.release(prompt_blocks_);
  prompt_cached_ = 0;
}

bool SequenceGroup::evict_last_sample_after(int sample, BlockPool& pool) {
  for (int victim = request_.samples - 1; victim > sample; --victim) {
    if (samples_[victim].blocks.empty()) continue;
    samples_[victim].evict(pool);
    return true;
  }
  return false;
}

void SequenceGroup::plan_prompt(int budget, const BlockPool& pool, StepPlan& plan) {
  const int count = std::min(budget, prompt_length() - prompt_cached_);
  const auto chunk = request_.prompt.span().subspan(prompt_cached_, count);
  prompt_cached_ += count;
  std::vector<std::int64_t> context;
  pool.append_slots(prompt_blocks_, prompt_cached_, context);
  plan.batch.add(chunk, std::move(context));
  if (prefilling()) return;
  for (int sample = 0; sample < request_.samples; ++sample) {
    if (samples_[sample].tokens.empty()) plan_draw(sample, plan);
  }
}

void SequenceGroup::plan_sample(int sample, int budget, const BlockPool& pool, StepPlan& plan) {
  Sample& state = samples_[sample];
  const int count = std::min(budget, state.length() - state.cached);
  const auto chunk = std::span(state.tokens).subspan(state.cached, count);
  state.cached += count;
  std::vector<std::int64_t> context;
  context.reserve(prompt_length() + state.cached);
  pool.append_slots(prompt_blocks_, prompt_length(), context);
  pool.append_slots(state.blocks, state.cached, context);
  plan.batch.add(chunk, std::move(context));
  if (state.cached == state.length()) plan_draw(sample, plan);
}

void SequenceGroup::plan_draw(int sample, StepPlan& plan) const {
  const auto die = [&](int which) {
    const PromptId& prompt = request_.prompt_id;
    const int position = samples_[sample].length();
    const std::int64_t epoch = prompt.held_out ? -1 : prompt.epoch;
    return random_fraction({request_.seed, epoch, prompt.row, sample, position, which});
  };
  plan.draws.push_back(
      {request_.id, sample, plan.batch.size() - 1, request_.temperature, {die(0), die(1)}});
}

void SequenceGroup::append(int sample, Drawn drawn, PolicyVersion version, BlockPool& pool) {
  Sample& state = samples_[sample];
  state.tokens.push_back(drawn.token);
  state.logprobs.push_back(drawn.logprob);
  state.versions.push_back(version);
  const bool turn_ends = ends(drawn.token) || state.length() == request_.max_new_tokens ||
                         state.length() - state.turn_start() == request_.max_turn_tokens;
  (request_.max_turn_tokens ? state.paused : state.finished) = turn_ends;
  if (state.finished) state.evict(pool);
}

Turn SequenceGroup::last_turn(int sample) const {
  const Sample& state = samples_[sample];
  return {request_.id, sample, {state.tokens.begin() + state.turn_start(), state.tokens.end()}};
}

void SequenceGroup::resume(int sample, std::span<const Token> reply, BlockPool& pool) {
  Sample& state = samples_[sample];
  state.paused = false;
  state.finished = reply.empty() || state.length() + std::ssize(reply) >= request_.max_new_tokens;
  if (state.finished) return state.evict(pool);
  state.replies.push_back({state.length(), std::ssize(reply)});
  state.tokens.insert(state.tokens.end(), reply.begin(), reply.end());
  state.logprobs.resize(state.tokens.size());
  state.versions.resize(state.tokens.size(), PolicyVersion(state.versions.back()));
}

bool SequenceGroup::ends(Token token) const {
  return std::ranges::count(request_.end_tokens, token) > 0;
}

Completions SequenceGroup::completions() const {
  const auto joined = [this]<class T>(std::vector<T> Sample::* field) {
    std::vector<T> all;
    for (const Sample& sample : samples_) {
      all.insert(all.end(), (sample.*field).begin(), (sample.*field).end());
    }
    return Array<T>(std::move(all));
  };
  Completions result{
      {}, 0, joined(&Sample::tokens), joined(&Sample::logprobs), joined(&Sample::versions)};
  std::int64_t offset = 0;
  for (const Sample& sample : samples_) {
    for (const auto& [start, length] : sample.replies)
      result.replies.push_back({offset + start, length});
    offset += result.lengths.emplace_back(sample.length());
    if (!ends(sample.tokens.back())) ++result.truncated;
  }
  return result;
}

}  // namespace sluice
