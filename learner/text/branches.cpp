#include "learner/text/branches.h"

namespace sluice {

std::vector<Branch> branches_of(const TextGroup& group) {
  const std::vector<Segment>& segments = group.tree.segments;
  const auto count = static_cast<int>(segments.size());
  std::vector<int> needed_children(count);
  const auto is_needed = [&](int index) {
    const std::optional<int> sample = segments[index].sample;
    return needed_children[index] > 0 || (sample && group.computes(*sample));
  };
  for (int index = count - 1; index >= 0; --index) {
    const std::optional<int> parent = segments[index].parent;
    if (parent && is_needed(index)) ++needed_children[*parent];
  }

  std::vector<Branch> branches;
  std::vector<int> branch_of(count);
  for (int index = 0; index < count; ++index) {
    if (!is_needed(index)) continue;
    const std::optional<int> parent = segments[index].parent;
    if (parent && needed_children[*parent] == 1 && segments[*parent].parent) {
      branch_of[index] = branch_of[*parent];
    } else {
      branch_of[index] = static_cast<int>(branches.size());
      branches.push_back({parent ? std::optional(branch_of[*parent]) : std::nullopt});
    }
    Branch& branch = branches[branch_of[index]];
    branch.segments.push_back(index);
    branch.is_leaf = needed_children[index] == 0;
    branch.inputs += segments[index].length - (branch.is_leaf ? 1 : 0);
  }
  return branches;
}

}  // namespace sluice
