#pragma once

#include <array>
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
  [[nodiscard]] bool holds_blocks() const { return !blocks_.empty(); }

  // Frees the blocks that have left the sliding window, and takes those that the next step needs if
  // the sequence is `tokens` long. Returns false if too few are free. That cannot happen if an
  // earlier call for as many tokens has succeeded.
  [[nodiscard]] bool reserve(int tokens, CachePools& pools);
  void advance(int tokens) { cached_ += tokens; }
  void evict(CachePools& pools);
  // Starts with the first `blocks` blocks of `other`, which must not have freed any.
  void share(const CachedSequence& other, int blocks, CachePools& pools);

  // These two append the slots of all cached tokens, and of at most the last `count` of them in the
  // layers with a window.
  void append_slots(const CachePools& pools, KvSlots& context) const;
  void append_window_slots(int count, const CachePools& pools, KvSlots& context) const;
  [[nodiscard]] std::optional<int> state_slot() const;

 private:
  int cached_ = 0;
  BlockTable blocks_;
  BlockTable window_blocks_;
  int window_start_ = 0;  // The position of the first token in `window_blocks_`.
  BlockTable state_;      // This has one block, or none.
};

}  // namespace sluice
