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

// Adds the routing of some of the group's input tokens, which Completions::routing counts through.
void add_routing(const TextGroup& group, std::int64_t first, std::int64_t count,
                 MicroBatch& micro) {
  const Array<ExpertId>& routing = group.completions.routing;
  const std::int64_t width = routing.size() / group.input_tokens();
  std::copy_n(routing.begin() + (first * width), count * width, std::back_inserter(micro.routing));
}

void add_to_divisor(const TextGroup& group, const Objective& objective, Pack& pack) {
  const std::vector<int> lengths = group.completions.sampled_lengths();
  for (std::size_t sample = 0; sample < lengths.size(); ++sample) {
    if (group.rewards[sample]) pack.divisor += objective.share_of_divisor(lengths[sample]);
  }
}

void add_prompt(const TextGroup& group, Pack& pack) {
  KvSlots prompt;
  prompt.append(pack.first.batch.size(), group.prompt.size());
  pack.first.batch.add(group.prompt.span(), prompt, {.to = pack.prompts++});
  add_routing(group, 0, group.prompt.size(), pack.first);
}

// The group's prompt is the span `index` of the first micro-batch, and has the state of that index.
void add_samples(const TextGroup& group, int index, int budget, const Objective& objective,
                 Pack& pack) {
  const bool split = packed_size(group) > budget;
  const Span prompt = pack.first.batch.spans[index];
  const Completions& completions = group.completions;
  const std::vector<int> lengths = completions.sampled_lengths();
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
    add_target(pack.first, prompt.first + prompt.count - 1, start);

    const std::int64_t inputs = end - start - 1;
    if (inputs == 0) continue;
    MicroBatch& micro = split ? with_room_for(inputs, budget, pack) : pack.first;
    const std::int64_t row = micro.batch.size();
    KvSlots context = prompt.context;
    context.append(row + (split ? pack.first.batch.size() : 0), inputs);
    micro.batch.add(completions.tokens.span().subspan(start, inputs), std::move(context),
                    {.from = index});
    add_routing(group, group.prompt.size() + start - sample, inputs, micro);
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
  // All prompts come before all samples, so that attention can take each kind in one piece.
  std::vector<const TextGroup*> computed;
  for (const Group& group : groups) {
    const auto& text = std::get<TextGroup>(group);
    add_to_divisor(text, objective, pack);
    if (packed_size(group) > 0) add_prompt(*computed.emplace_back(&text), pack);
  }
  for (int index = 0; index < pack.prompts; ++index)
    add_samples(*computed[index], index, budget, objective, pack);
  INVARIANT(groups.size() == 1 || (pack.rest.empty() && pack.first.batch.size() <= budget));
  if (pack.prompts == 0)
    return {.first = padding(), .rest = {}, .lengths = {1}, .divisor = pack.divisor};
  pack.first.is_prefix = !pack.rest.empty();
  return pack;
}

}  // namespace sluice
