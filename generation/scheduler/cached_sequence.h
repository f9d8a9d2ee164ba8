#pragma once

#include <algorithm>
#include <optional>

#include "generation/scheduler/block_pool.h"
#include "generation/scheduler/options.h"

// Accounts for a generation server's cache, which has a pool of blocks for each kind of layer.
namespace sluice {

// A number of blocks in each pool.
struct BlockCounts {
  int full = 0;
  int windowed = 0;
  int states = 0;

  BlockCounts& operator+=(const BlockCounts& other) {
    full += other.full;
    windowed += other.windowed;
    states += other.states;
    return *this;
  }
  [[nodiscard]] bool fits_in(const BlockCounts& room) const {
    return full <= room.full && windowed <= room.windowed && states <= room.states;
  }
  bool operator==(const BlockCounts&) const = default;
};

struct CachePools {
  explicit CachePools(const SchedulerOptions& options);

  [[nodiscard]] BlockCounts free() const { return {full.free(), windowed.free(), states.free()}; }
  [[nodiscard]] BlockCounts total() const {
    return {full.total(), windowed.total(), states.total()};
  }
  // Returns the blocks that a prompt or a sample of this length takes to be computed.
  [[nodiscard]] BlockCounts blocks_for(int tokens) const;
  // A recurrent state cannot be taken back to the end of a prefix, and a prompt that outgrows the
  // sliding window frees its first blocks. Neither uses the prefix cache.
  [[nodiscard]] bool caches_prefixes_of(std::span<const Token> prompt) const {
    return states.total() == 0 && (!window || std::ssize(prompt) < *window);
  }

  // Every token has a slot in this pool, even in a model whose layers all have a window.
  BlockPool full;
  BlockPool windowed;  // A token gives up its slot here once it has left the sliding window.
  BlockPool states;    // Each block is the recurrent state of one sequence.
  std::optional<int> window;
  int most_window_blocks = 0;
};

// The part of the cache that one prompt holds, or one sample after its prompt.
class CachedSequence {
 public:
  // Returns the number of tokens that are cached, or that a planned step will cache.
  [[nodiscard]] int cached() const { return cached_; }
  // Returns how many of the next `tokens` were cached before an eviction.
  [[nodiscard]] int repeated_among(int tokens) const {
    return std::clamp(most_cached_ - cached_, 0, tokens);
  }
  [[nodiscard]] bool holds_blocks() const { return !blocks_.empty(); }

  // Frees the blocks that have left the sliding window, and takes those that the next step needs if
  // the sequence is `tokens` long. Returns false if too few are free. That cannot happen if an
  // earlier call for as many tokens has succeeded.
  [[nodiscard]] bool reserve(int tokens, CachePools& pools);
  void advance(int tokens) { most_cached_ = std::max(most_cached_, cached_ += tokens); }
  void evict(CachePools& pools);

  // These two use the prefix cache, for a sequence that is `prompt`. The first starts an empty
  // sequence with the blocks that it finds there, and the second offers what is cached so far.
  void share_prefix(std::span<const Token> prompt, CachePools& pools);
  void cache_prefix(std::span<const Token> prompt, CachePools& pools) const;

  // These two append the slots of all cached tokens, and of at most the last `count` of them in the
  // layers with a window.
  void append_slots(const CachePools& pools, KvSlots& context) const;
  void append_window_slots(int count, const CachePools& pools, KvSlots& context) const;
  [[nodiscard]] std::optional<int> state_slot() const;

 private:
  int cached_ = 0;
  int most_cached_ = 0;
  BlockTable blocks_;
  BlockTable window_blocks_;
  int window_start_ = 0;  // The position of the first token in `window_blocks_`.
  BlockTable state_;      // This has one block, or none.
};

}  // namespace sluice
