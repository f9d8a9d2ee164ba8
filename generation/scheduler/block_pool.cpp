#include "generation/scheduler/block_pool.h"

#include <algorithm>

#include "runtime/base/errors.h"

namespace sluice {

BlockPool::BlockPool(int block_count, int block_size)
    : total_(block_count), block_size_(block_size), holders_(block_count), prefixes_(block_size) {
  for (int block = block_count - 1; block >= 0; --block) empty_.push_back({block});
}

bool BlockPool::grow(BlockTable& table, int tokens) {
  if (blocks_for(tokens) - std::ssize(table) > free()) return false;
  while (std::ssize(table) < blocks_for(tokens))
    holders_[table.emplace_back(take_free()).value] = 1;
  return true;
}

BlockId BlockPool::take_free() {
  if (empty_.empty()) {
    const BlockId oldest = idle_.extract(idle_.begin()).mapped();
    idle_since_.erase(oldest);
    prefixes_.forget(oldest);
    return oldest;
  }
  const BlockId block = empty_.back();
  empty_.pop_back();
  return block;
}

BlockTable BlockPool::share_prefix(std::span<const Token> tokens) {
  BlockTable table = prefixes_.match(tokens);
  for (const BlockId block : table) {
    if (holders_[block.value]++ == 0) idle_.erase(idle_since_.extract(block).mapped());
  }
  return table;
}

void BlockPool::forget_prefixes() {
  for (const auto& [since, block] : idle_) empty_.push_back(block);
  idle_.clear();
  idle_since_.clear();
  prefixes_ = PrefixIndex(block_size_);
}

// The last block goes first, so that a cached prefix is given up from its end.
void BlockPool::release(BlockTable& table) {
  for (; !table.empty(); table.pop_back()) {
    const BlockId block = table.back();
    if (--holders_[block.value] > 0) continue;
    if (prefixes_.contains(block)) {
      idle_[idle_since_[block] = ++releases_] = block;
    } else {
      empty_.push_back(block);
    }
  }
}

void BlockPool::release_first(BlockTable& table, int blocks) {
  BlockTable first(table.begin(), table.begin() + blocks);
  table.erase(table.begin(), table.begin() + blocks);
  release(first);
}

void BlockPool::append_slots(const BlockTable& table, int begin, int end, KvSlots& context) const {
  INVARIANT(begin >= 0 && blocks_for(end) <= std::ssize(table));
  while (begin < end) {
    const int offset = begin % block_size_;
    const int count = std::min(end - begin, block_size_ - offset);
    context.append((table[begin / block_size_].value * block_size_) + offset, count);
    begin += count;
  }
}

}  // namespace sluice
