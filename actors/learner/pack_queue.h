#pragma once

#include <deque>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// The groups that a learner rank has yet to train on. A group is the samples of one prompt, and a
// pack is the groups that go into one micro-batch.
class PackQueue {
 public:
  // With `fixes_packs`, the packs depend only on the order of the groups, and not on when they
  // arrive.
  PackQueue(int micro_batch_tokens, bool fixes_packs)
      : budget_(micro_batch_tokens), fixes_packs_(fixes_packs) {}

  void add(const Group& group) { groups_.push_back(group); }
  [[nodiscard]] bool empty() const { return groups_.empty(); }
  [[nodiscard]] bool is_one_pack_at_most() const { return next_size() == groups_.size(); }
  [[nodiscard]] bool has_pack(bool has_whole_batch) const {
    return fixes_packs_ && !has_whole_batch ? !is_one_pack_at_most() : !empty();
  }

  // Removes and returns as many groups as fit the token budget together, or a single group that
  // exceeds the budget.
  [[nodiscard]] std::vector<Group> take_pack();

 private:
  [[nodiscard]] std::size_t next_size() const;

  int budget_;
  bool fixes_packs_;
  std::deque<Group> groups_;
};

}  // namespace sluice
