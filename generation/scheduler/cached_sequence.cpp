#include "generation/scheduler/cached_sequence.h"

#include <algorithm>

namespace sluice {

CachePools::CachePools(const SchedulerOptions& options)
    : full(options.block_count(), options.block_size),
      windowed(options.model.window_blocks, options.block_size),
      states(options.model.states, 1),
      window(options.model.window),
      most_window_blocks(window ? options.most_window_blocks(*window) : 0) {}

BlockCounts CachePools::blocks_for(int tokens) const {
  const int blocks = full.blocks_for(tokens);
  return {blocks, std::min(blocks, most_window_blocks), std::min({blocks, states.total(), 1})};
}

bool CachedSequence::reserve(int tokens, CachePools& pools) {
  const int block_size = pools.full.block_size();
  if (pools.window) {
    const int unseen = std::max(0, cached_ + 1 - *pools.window - window_start_) / block_size;
    pools.windowed.release_first(window_blocks_, unseen);
    window_start_ += unseen * block_size;
  }
  return pools.full.grow(blocks_, tokens) &&
         pools.windowed.grow(window_blocks_,
                             pools.blocks_for(tokens - window_start_).windowed * block_size) &&
         pools.states.grow(state_, pools.blocks_for(tokens).states);
}

void CachedSequence::evict(CachePools& pools) {
  pools.full.release(blocks_);
  pools.windowed.release(window_blocks_);
  pools.states.release(state_);
  cached_ = window_start_ = 0;
}

// The last token is never shared, since it must run to give the first logits.
void CachedSequence::share_prefix(std::span<const Token> prompt, CachePools& pools) {
  if (!pools.caches_prefixes_of(prompt)) return;
  const int block_size = pools.full.block_size();
  blocks_ = pools.full.share_prefix(prompt.first(prompt.size() - 1));
  if (pools.window) {
    window_blocks_ = pools.windowed.share_prefix(prompt.first(blocks_.size() * block_size));
    pools.full.release(blocks_);
    blocks_ = pools.full.share_prefix(prompt.first(window_blocks_.size() * block_size));
  }
  cached_ = static_cast<int>(blocks_.size()) * block_size;
}

void CachedSequence::cache_prefix(std::span<const Token> prompt, CachePools& pools) const {
  if (!pools.caches_prefixes_of(prompt)) return;
  pools.full.cache_prefix(blocks_, prompt.first(cached_));
  if (pools.window) pools.windowed.cache_prefix(window_blocks_, prompt.first(cached_));
}

void CachedSequence::append_slots(const CachePools& pools, KvSlots& context) const {
  pools.full.append_slots(blocks_, 0, cached_, context);
}

void CachedSequence::append_window_slots(int count, const CachePools& pools,
                                         KvSlots& context) const {
  const int begin = cached_ - std::clamp(count, 0, cached_);
  pools.windowed.append_slots(window_blocks_, begin - window_start_, cached_ - window_start_,
                              context);
}

std::optional<int> CachedSequence::state_slot() const {
  return state_.empty() ? std::nullopt : std::optional(static_cast<int>(state_.front().value));
}

}  // namespace sluice
