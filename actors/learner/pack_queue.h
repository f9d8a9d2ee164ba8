#pragma once

#include <deque>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// The groups that a learner rank has yet to train on. A group is the samples of one prompt, and a
// pack is the groups that go into one micro-batch.
class PackQueue {
 public:
  explicit PackQueue(int micro_batch_tokens) : budget_(micro_batch_tokens) {}

  void add(const Group& group) { groups_.push_back(group); }
  [[nodiscard]] bool empty() const { return groups_.empty(); }
  [[nodiscard]] bool is_one_pack_at_most() const { return next_size() == groups_.size(); }

  // Removes and returns as many groups as fit the token budget together, or a single group that
  // exceeds the budget.
  [[nodiscard]] std::vector<Group> take_pack();

 private:
  [[nodiscard]] std::size_t next_size() const;

  int budget_;
  std::deque<Group> groups_;
};

}  // namespace sluice
