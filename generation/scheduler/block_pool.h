#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "generation/scheduler/prefix_index.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Allocates the reference-counted blocks of the KV cache. Slot `block * block_size + i` holds a
// block's i-th token. The pool is also the prefix cache: a free block of a prompt keeps its content
// for later prompts, until no other block is free.
class BlockPool {
 public:
  BlockPool(int block_count, int block_size);

  [[nodiscard]] int total() const { return total_; }
  [[nodiscard]] int block_size() const { return block_size_; }
  [[nodiscard]] int free() const { return static_cast<int>(empty_.size() + idle_.size()); }
  [[nodiscard]] int blocks_for(int tokens) const { return divide_rounding_up(tokens, block_size_); }

  // Grows `table` to hold `tokens`. If too few blocks are free, it takes none and returns false,
  // and the caller preempts.
  [[nodiscard]] bool grow(BlockTable& table, int tokens);
  void release(BlockTable& table);  // Empties `table`. A block is free once no table holds it.
  void release_first(BlockTable& table, int blocks);

  // Offers the whole blocks of `tokens`, with which `table` starts, to later prompts.
  void cache_prefix(const BlockTable& table, std::span<const Token> tokens) {
    prefixes_.add(table, tokens);
  }
  // Returns a table that shares the blocks of the longest cached prefix of `tokens`.
  [[nodiscard]] BlockTable share_prefix(std::span<const Token> tokens);
  void forget_prefixes();

  // Appends the slots of the table's tokens from `begin` up to `end`.
  void append_slots(const BlockTable& table, int begin, int end, KvSlots& context) const;

 private:
  [[nodiscard]] BlockId take_free();

  int total_;
  int block_size_;
  std::vector<int> holders_;  // The reference count of each block.
  PrefixIndex prefixes_;
  // A free block is either empty, or idle with a cached prefix.
  std::vector<BlockId> empty_;  // A stack, so that memory that is never needed is never touched.
  std::map<std::int64_t, BlockId> idle_;  // The key tells the order in which they were released.
  std::map<BlockId, std::int64_t> idle_since_;
  std::int64_t releases_ = 0;
};

}  // namespace sluice
