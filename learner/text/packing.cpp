#include "learner/text/packing.h"

#include <algorithm>
#include <utility>

#include "learner/loss/advantages.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// Returns the micro-batch for the next sample of a group that is over the budget.
MicroBatch& with_room_for(std::int64_t tokens, int budget, Pack& pack) {
  const bool fits = !pack.rest.empty() && pack.rest.back().batch.size() + tokens <= budget;
  return fits ? pack.rest.back() : pack.rest.emplace_back();
}

void add_group(const TextGroup& group, int budget, const Objective& objective, Pack& pack) {
  const std::vector<int> lengths = group.completions.sampled_lengths();
  for (std::size_t sample = 0; sample < lengths.size(); ++sample) {
    if (group.rewards[sample]) pack.divisor += objective.share_of_divisor(lengths[sample]);
  }
  if (packed_size(group) == 0) return;
  const bool split = packed_size(group) > budget;
  KvSlots prompt;
  prompt.append(pack.first.batch.size(), group.prompt.size());
  const int prompts_state = pack.prompts++;
  pack.first.batch.add(group.prompt.span(), prompt, {.to = prompts_state});
  const std::int64_t prompts_last_row = pack.first.batch.size() - 1;

  const Completions& completions = group.completions;
  // `first` counts the group's input tokens, as Completions::routing does.
  const auto add_routing = [&](MicroBatch& micro, std::int64_t first, std::int64_t count) {
    const std::int64_t width = completions.routing.size() / group.input_tokens();
    std::copy_n(completions.routing.begin() + (first * width), count * width,
                std::back_inserter(micro.routing));
  };
  add_routing(pack.first, 0, group.prompt.size());
  const Rewards advantages = group_advantages(group.rewards, objective.advantage);
  const std::vector<bool> sampled = completions.sampled();
  std::int64_t end = 0;
  for (int sample = 0; sample < std::ssize(advantages); ++sample) {
    const std::int64_t start = std::exchange(end, end + completions.lengths[sample]);
    if (!group.computes(sample)) continue;
    const int length = lengths[sample];
    pack.lengths.push_back(static_cast<float>(length));
    const auto add_target = [&](MicroBatch& micro, std::int64_t row, std::int64_t token) {
      if (!sampled[token]) return;
      micro.rows.push_back(row);
      micro.targets.push_back(completions.tokens[token]);
      micro.rollout_logprobs.push_back(completions.logprobs[token]);
      micro.advantages.push_back(static_cast<float>(advantages[sample].value_or(0)));
      micro.weights.push_back(static_cast<float>(objective.token_weight(length)));
      micro.samples.push_back(std::ssize(pack.lengths) - 1);
    };
    add_target(pack.first, prompts_last_row, start);

    const std::int64_t inputs = end - start - 1;
    if (inputs == 0) continue;
    MicroBatch& micro = split ? with_room_for(inputs, budget, pack) : pack.first;
    const std::int64_t row = micro.batch.size();
    KvSlots context = prompt;
    context.append(row + (split ? pack.first.batch.size() : 0), inputs);
    micro.batch.add(completions.tokens.span().subspan(start, inputs), std::move(context),
                    {.from = prompts_state});
    add_routing(micro, group.prompt.size() + start - sample, inputs);
    for (std::int64_t i = 0; i < inputs; ++i) add_target(micro, row + i, start + i + 1);
  }
}

}  // namespace

MicroBatch padding() {
  MicroBatch micro;
  KvSlots context;
  context.append(0, 1);
  micro.batch.add(std::array<Token, 1>{}, context, {.to = 0});
  micro.rows = micro.targets = micro.samples = {0};
  micro.rollout_logprobs = micro.advantages = micro.weights = {0};
  micro.is_padding = true;
  return micro;
}

std::int64_t packed_size(const Group& group) {
  if (const auto* transitions = std::get_if<TransitionBatch>(&group)) return transitions->size();
  const auto& text = std::get<TextGroup>(group);
  std::int64_t size = text.prompt.size();
  bool is_needed = false;
  for (int sample = 0; sample < std::ssize(text.rewards); ++sample) {
    if (!text.computes(sample)) continue;
    size += text.completions.lengths[sample] - 1;
    is_needed = true;
  }
  return is_needed ? size : 0;
}

Pack pack_groups(std::span<const Group> groups, int budget, const Objective& objective) {
  Pack pack;
  for (const Group& group : groups) add_group(std::get<TextGroup>(group), budget, objective, pack);
  INVARIANT(groups.size() == 1 || (pack.rest.empty() && pack.first.batch.size() <= budget));
  if (pack.prompts == 0)
    return {.first = padding(), .rest = {}, .lengths = {1}, .divisor = pack.divisor};
  pack.first.is_prefix = !pack.rest.empty();
  return pack;
}

}  // namespace sluice
