#include "actors/learner/pack_queue.h"

#include "learner/text/packing.h"

namespace sluice {

std::vector<Group> PackQueue::take_pack() {
  const auto end = groups_.begin() + next_size();
  std::vector<Group> pack(groups_.begin(), end);
  groups_.erase(groups_.begin(), end);
  return pack;
}

std::size_t PackQueue::next_size() const { return count_for_a_pack(groups_, budget_); }

}  // namespace sluice
