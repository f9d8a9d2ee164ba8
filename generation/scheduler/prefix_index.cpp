#include "generation/scheduler/prefix_index.h"

namespace sluice {

PrefixIndex::Key PrefixIndex::key_of(Serial previous, std::span<const Token> tokens,
                                     std::size_t block) const {
  const std::span own = tokens.subspan(block * block_size_, block_size_);
  return {previous, {own.begin(), own.end()}};
}

BlockTable PrefixIndex::match(std::span<const Token> tokens) const {
  BlockTable table;
  for (Serial previous = 0; table.size() < tokens.size() / block_size_;) {
    const auto found = entries_.find(key_of(previous, tokens, table.size()));
    if (found == entries_.end()) break;
    table.push_back(found->second.block);
    previous = found->second.serial;
  }
  return table;
}

void PrefixIndex::add(const BlockTable& table, std::span<const Token> tokens) {
  Serial previous = 0;
  for (std::size_t i = 0; i < tokens.size() / block_size_; ++i) {
    const Key key = key_of(previous, tokens, i);
    if (!entries_.contains(key)) {
      forget(table[i]);
      entries_[key] = {table[i], ++last_serial_};
      keys_[table[i]] = key;
    }
    previous = entries_.at(key).serial;
  }
}

void PrefixIndex::forget(BlockId block) {
  if (const auto key = keys_.extract(block)) entries_.erase(key.mapped());
}

}  // namespace sluice
