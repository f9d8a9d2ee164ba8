#include "generation/scheduler/block_pool.h"

#include <algorithm>

#include "runtime/base/errors.h"

namespace sluice {

BlockPool::BlockPool(int block_count, int block_size)
    : total_(block_count), block_size_(block_size), holders_(block_count) {
  for (int block = block_count - 1; block >= 0; --block) free_.push_back({block});
}

bool BlockPool::grow(BlockTable& table, int tokens) {
  if (blocks_for(tokens) - std::ssize(table) > free()) return false;
  while (std::ssize(table) < blocks_for(tokens)) {
    table.push_back(free_.back());
    free_.pop_back();
    holders_[table.back().value] = 1;
  }
  return true;
}

BlockTable BlockPool::share(std::span<const BlockId> blocks) {
  for (const BlockId block : blocks) ++holders_[block.value];
  return {blocks.begin(), blocks.end()};
}

void BlockPool::release(BlockTable& table) {
  for (; !table.empty(); table.pop_back()) {
    if (--holders_[table.back().value] == 0) free_.push_back(table.back());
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
