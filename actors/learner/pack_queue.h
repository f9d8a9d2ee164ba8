#pragma once

#include <deque>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// The groups that a rank has yet to learn from.
class PackQueue {
 public:
  explicit PackQueue(int micro_batch_tokens) : budget_(micro_batch_tokens) {}

  void add(const Group& group) { groups_.push_back(group); }
  [[nodiscard]] bool empty() const { return groups_.empty(); }
  [[nodiscard]] bool is_one_pack_at_most() const { return next_size() == groups_.size(); }

  // As many as fit the budget together, or one that is over it.
  [[nodiscard]] std::vector<Group> take_pack();

 private:
  [[nodiscard]] std::size_t next_size() const;

  int budget_;
  std::deque<Group> groups_;
};

}  // namespace sluice
