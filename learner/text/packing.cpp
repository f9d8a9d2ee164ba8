#include "learner/text/packing.h"

#include <algorithm>
#include <list>
#include <ranges>
#include <set>
#include <utility>

#include "learner/loss/advantages.h"
#include "learner/text/branches.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// The head needs a row to run on, so a micro-batch without targets gets one that is ignored.
void add_ignored_target(MicroBatch& micro) {
  micro.rows = micro.targets = micro.samples = {0};
  micro.rollout_logprobs = micro.advantages = micro.weights = {0};
  micro.has_loss = false;
}

// Adds one group to a pack. Call either add_roots and then add_others, or spread_out.
class GroupPacker {
 public:
  GroupPacker(const TextGroup& group, const Objective& objective, Pack& pack)
      : tree_(group.tree), pack_(pack), branches_(branches_of(group)), places_(branches_.size()) {
    const Rewards advantages = group.needs_rewards
                                   ? group_advantages(group.rewards, objective.advantage)
                                   : Rewards(group.rewards.size());
    const std::vector<int> lengths = group.sampled_lengths();
    samples_.resize(lengths.size());
    for (int sample = 0; sample < std::ssize(lengths); ++sample) {
      if (lengths[sample] == 0) continue;
      if (group.is_in_loss(sample)) pack.divisor += objective.share_of_divisor(lengths[sample]);
      if (!group.computes(sample)) continue;
      samples_[sample] = {std::ssize(pack.lengths),
                          static_cast<float>(advantages[sample].value_or(0)),
                          static_cast<float>(objective.token_weight(lengths[sample]))};
      pack.lengths.push_back(static_cast<float>(lengths[sample]));
    }
    for (Offsets next; const Segment& segment : tree_.segments) {
      starts_.push_back(next);
      next.token += segment.length;
      if (segment.sample) next.sampled += segment.length;
    }
  }

  void add_roots() {
    for (int branch = 0; branch < count(); ++branch) {
      if (!branches_[branch].parent) add(branch, kFirst);
    }
  }

  void add_others() {
    for (int branch = 0; branch < count(); ++branch) {
      if (branches_[branch].parent) add(branch, kFirst);
    }
  }

  // Adds a group that is over the budget, as the comment on Pack describes.
  void spread_out(int budget) {
    const std::int64_t room = std::max<std::int64_t>(budget, longest_path());
    for (int branch = 0; branch < count(); ++branch) {
      const Branch& shared = branches_[branch];
      const bool fits = pack_.first.batch.size() + shared.inputs <= room;
      if (!shared.is_leaf && fits && (!shared.parent || places_[*shared.parent]))
        add(branch, kFirst);
    }
    for (int branch = 0; branch < count(); ++branch) {
      if (branches_[branch].is_leaf) add_path_to(branch, budget);
    }
  }

 private:
  // A micro-batch is numbered 0 if it is Pack::first, and n if it is the n-th of Pack::rest.
  static constexpr std::size_t kFirst = 0;

  struct Sample {
    std::int64_t index = 0;  // Its place in Pack::lengths.
    float advantage = 0;
    float weight = 0;
  };
  struct Offsets {
    std::int64_t token = 0;
    std::int64_t sampled = 0;  // This indexes the arrays that cover only sampled tokens.
  };
  struct Place {  // Where a branch was last added.
    std::size_t micro_batch = kFirst;
    std::int64_t last_row = 0;
    KvSlots context{};
    std::optional<int> state{};
  };

  [[nodiscard]] int count() const { return static_cast<int>(branches_.size()); }
  [[nodiscard]] MicroBatch& micro_batch(std::size_t number) const {
    return number == kFirst ? pack_.first : pack_.rest[number - 1];
  }

  [[nodiscard]] std::int64_t longest_path() const {
    std::vector<std::int64_t> lengths;
    lengths.reserve(branches_.size());
    for (const Branch& branch : branches_)
      lengths.push_back(branch.inputs + (branch.parent ? lengths[*branch.parent] : 0));
    return std::ranges::max(lengths);
  }

  // Returns the branches on the way to `leaf` that a micro-batch cannot read yet, last one first.
  [[nodiscard]] std::vector<int> missing_from(std::size_t number, int leaf) const {
    std::vector<int> missing;
    for (std::optional<int> branch = leaf; branch; branch = branches_[*branch].parent) {
      const std::optional<Place>& place = places_[*branch];
      if (place && (place->micro_batch == kFirst || place->micro_batch == number)) break;
      missing.push_back(*branch);
    }
    return missing;
  }

  void add_path_to(int leaf, int budget) {
    std::int64_t tokens = 0;
    for (const int branch : missing_from(pack_.rest.size(), leaf))
      tokens += branches_[branch].inputs;
    if (tokens > 0 && (pack_.rest.empty() || pack_.rest.back().batch.size() + tokens > budget))
      pack_.rest.emplace_back();
    const std::vector<int> missing = missing_from(pack_.rest.size(), leaf);
    for (const int branch : std::views::reverse(missing)) add(branch, pack_.rest.size());
  }

  // A branch that is added a second time is only context, so no token is trained twice.
  void add(int index, std::size_t number) {
    const Branch& branch = branches_[index];
    const Place before = branch.parent ? places_[*branch.parent].value_or(Place()) : Place();
    MicroBatch& micro = micro_batch(number);
    const std::int64_t first_row = micro.batch.size();
    if (!places_[index]) add_targets(branch, before, micro);
    if (branch.inputs == 0) return;

    const std::int64_t width = tree_.routing.size() / tree_.tokens.size();
    std::vector<Token> tokens;
    for (const int segment : branch.segments) {
      const std::int64_t start = starts_[segment].token;
      const std::int64_t length = std::min<std::int64_t>(tree_.segments[segment].length,
                                                         branch.inputs - std::ssize(tokens));
      std::copy_n(tree_.tokens.begin() + start, length, std::back_inserter(tokens));
      std::copy_n(tree_.routing.begin() + (start * width), length * width,
                  std::back_inserter(micro.routing));
    }
    Place place{number, first_row + branch.inputs - 1, before.context};
    place.context.append(first_row + (number == kFirst ? 0 : pack_.first.batch.size()),
                         branch.inputs);
    if (!branch.is_leaf) place.state = pack_.states++;
    micro.batch.add(tokens, place.context, {before.state, place.state});
    places_[index] = std::move(place);
  }

  // The branch's first token is predicted by the last row of its parent, which is at `before`.
  void add_targets(const Branch& branch, const Place& before, MicroBatch& own) const {
    std::int64_t position = 0;
    for (const int index : branch.segments) {
      const Segment& segment = tree_.segments[index];
      const std::optional<Sample> sample =
          segment.sample ? samples_[*segment.sample] : std::nullopt;
      for (std::int64_t i = 0; sample && i < segment.length; ++i) {
        const bool is_first = position + i == 0;
        MicroBatch& micro = is_first ? micro_batch(before.micro_batch) : own;
        micro.rows.push_back(is_first ? before.last_row : own.batch.size() + position + i - 1);
        micro.targets.push_back(tree_.tokens[starts_[index].token + i]);
        micro.rollout_logprobs.push_back(tree_.logprobs[starts_[index].sampled + i]);
        if (!tree_.kept.empty()) micro.kept.push_back(tree_.kept[starts_[index].sampled + i]);
        micro.advantages.push_back(sample->advantage);
        micro.weights.push_back(sample->weight);
        micro.samples.push_back(sample->index);
      }
      position += segment.length;
    }
  }

  const TrajectoryTree& tree_;
  Pack& pack_;
  std::vector<Branch> branches_;
  std::vector<std::optional<Place>> places_;    // There is one for each branch.
  std::vector<std::optional<Sample>> samples_;  // A sample that is not computed has none.
  std::vector<Offsets> starts_;                 // There is one for each segment.
};

bool any_sample_spans_several(const std::vector<MicroBatch>& micro_batches) {
  std::set<std::int64_t> earlier;
  for (const MicroBatch& micro : micro_batches) {
    for (const std::int64_t sample : std::set(micro.samples.begin(), micro.samples.end())) {
      if (!earlier.insert(sample).second) return true;
    }
  }
  return false;
}

}  // namespace

MicroBatch padding() {
  MicroBatch micro;
  KvSlots context;
  context.append(0, 1);
  micro.batch.add(std::array<Token, 1>{}, context, {.to = 0});
  add_ignored_target(micro);
  micro.is_padding = true;
  return micro;
}

std::int64_t packed_size(const Group& group) {
  if (const auto* transitions = std::get_if<TransitionBatch>(&group)) return transitions->size();
  std::int64_t size = 0;
  for (const Branch& branch : branches_of(std::get<TextGroup>(group))) size += branch.inputs;
  return size;
}

Pack pack_groups(std::span<const Group> groups, int budget, const Objective& objective) {
  Pack pack;
  std::list<GroupPacker> packers;
  for (const Group& group : groups)
    packers.emplace_back(std::get<TextGroup>(group), objective, pack);
  if (groups.size() == 1 && packed_size(groups[0]) > budget) {
    packers.front().spread_out(budget);
  } else {
    // All prompts come before all samples, so that attention can take each kind in one piece.
    for (GroupPacker& packer : packers) packer.add_roots();
    for (GroupPacker& packer : packers) packer.add_others();
    INVARIANT(pack.first.batch.size() <= budget);
  }
  if (pack.first.batch.size() == 0)
    return {.first = padding(), .rest = {}, .lengths = {1}, .divisor = pack.divisor};
  if (pack.first.targets.empty()) add_ignored_target(pack.first);
  pack.first.is_prefix = !pack.rest.empty();
  pack.splits_samples = any_sample_spans_several(pack.rest);
  return pack;
}

}  // namespace sluice
