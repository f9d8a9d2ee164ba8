#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/base/number.h"

namespace sluice {

using BlockId = Number<struct BlockKind>;
using BlockTable = std::vector<BlockId>;  // The blocks that hold one run of tokens, in order.

// Finds the cache blocks that hold the beginning of a prompt. A block's key is its own tokens and
// the entry of the block before it. Tokens are compared and not hashed, so no match is false.
class PrefixIndex {
 public:
  explicit PrefixIndex(int block_size) : block_size_(block_size) {}

  // Returns the blocks of the longest known prefix of `tokens`, in whole blocks.
  [[nodiscard]] BlockTable match(std::span<const Token> tokens) const;
  // Notes that `table` starts with `tokens`. A prefix that is known already keeps its blocks.
  void add(const BlockTable& table, std::span<const Token> tokens);
  [[nodiscard]] bool contains(BlockId block) const { return keys_.contains(block); }
  // The blocks that follow this one can then no longer be found.
  void forget(BlockId block);

 private:
  // No two entries ever have the same serial number, unlike blocks, which are reused.
  using Serial = std::int64_t;
  using Key = std::pair<Serial, std::vector<Token>>;
  struct Entry {
    BlockId block;
    Serial serial;
  };

  [[nodiscard]] Key key_of(Serial previous, std::span<const Token> tokens, std::size_t block) const;

  std::size_t block_size_;
  std::map<Key, Entry> entries_;
  std::map<BlockId, Key> keys_;
  Serial last_serial_ = 0;  // The serial number 0 stands for the start of a prompt.
};

}  // namespace sluice
