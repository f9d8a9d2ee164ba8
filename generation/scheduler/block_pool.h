#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/spec/token_batch.h"
#include "runtime/base/number.h"

namespace sluice {

using BlockId = Number<struct BlockKind>;
using BlockTable = std::vector<BlockId>;  // The blocks that hold one run of tokens, in order.

// Allocates the reference-counted blocks of the KV cache. Slot `block * block_size + i` holds a
// block's i-th token.
class BlockPool {
 public:
  BlockPool(int block_count, int block_size);

  [[nodiscard]] int total() const { return total_; }
  [[nodiscard]] int block_size() const { return block_size_; }
  [[nodiscard]] int free() const { return static_cast<int>(free_.size()); }
  [[nodiscard]] int blocks_for(int tokens) const { return divide_rounding_up(tokens, block_size_); }

  // Grows `table` to hold `tokens`. If too few blocks are free, it takes none and returns false,
  // and the caller preempts.
  [[nodiscard]] bool grow(BlockTable& table, int tokens);
  // Returns a new table that shares these blocks of another table.
  [[nodiscard]] BlockTable share(std::span<const BlockId> blocks);
  void release(BlockTable& table);  // Empties `table`. A block is free once no table holds it.
  void release_first(BlockTable& table, int blocks);

  // Appends the slots of the table's tokens from `begin` up to `end`.
  void append_slots(const BlockTable& table, int begin, int end, KvSlots& context) const;

 private:
  int total_;
  int block_size_;
  std::vector<BlockId> free_;  // A stack, so that memory that is never needed is never touched.
  std::vector<int> holders_;   // The reference count of each block.
};

}  // namespace sluice
