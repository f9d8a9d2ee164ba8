#include "actors/learner/step_summary.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "learner/loss/advantages.h"
#include "learner/text/packing.h"

// Computes a step's metrics from its batch and its loss sums, for text tasks and control tasks.
namespace sluice {
namespace {

// Returns what can be said of any part of a batch, such as one data set's groups.
Metrics of_groups(const std::vector<const GroupReady*>& groups, const Objective& objective) {
  Rewards rewards;
  Means users;  // Each of the user's metrics is averaged over the groups that report it.
  Metrics sums{
      {"completion_length", 0}, {"truncated", 0}, {"uniform_groups", 0}, {"failed_samples", 0}};
  for (const GroupReady* ready : groups) {
    const auto& group = std::get<TextGroup>(ready->group);
    rewards.insert(rewards.end(), group.rewards.begin(), group.rewards.end());
    sums["completion_length"] += std::accumulate(group.lengths.begin(), group.lengths.end(), 0.0);
    sums["truncated"] += static_cast<double>(group.truncated.size());
    sums["failed_samples"] += group.failed;
    if (group.needs_rewards && spread_of(group.rewards).deviation == 0) ++sums["uniform_groups"];
    users.add(ready->metrics);
  }
  for (const char* mean : {"completion_length", "truncated"})
    sums[mean] /= static_cast<double>(rewards.size());
  if (count_scored(rewards) > 0) {
    const MeanStd spread = spread_of(rewards);
    sums.insert({{"reward", spread.mean},
                 {"reward_std", spread.deviation},
                 {"highest_reward", std::ranges::max(rewards).value_or(0)}});
  }
  if (!objective.needs_rewards()) sums.erase("uniform_groups");
  if (objective.loss == Loss::kCrossEntropy) sums.erase("truncated");
  sums.merge(users.values());
  return sums;
}

void add_sources(std::span<const GroupReady> batch, const Objective& objective, Metrics& metrics) {
  std::map<std::string, std::vector<const GroupReady*>> by_source;
  for (const GroupReady& ready : batch) {
    by_source[""].push_back(&ready);
    if (!ready.source.empty()) by_source[ready.source].push_back(&ready);
  }
  for (const auto& [source, groups] : by_source) {
    for (const auto& [name, value] : of_groups(groups, objective))
      metrics.emplace(source.empty() ? name : metric_of_source(source, name), value);
    if (!source.empty())
      metrics[metric_of_source(source, "groups")] = static_cast<double>(groups.size());
  }
}

// Returns the summed entropy of the tokens that the learner skipped. A token was drawn from the
// distribution in question, so minus its log-prob is an estimate of that distribution's entropy.
double entropy_of_skipped(const TextGroup& group) {
  double sum = 0;
  std::span<const float> rest = group.tree.logprobs.span();
  for (const Segment& segment : group.tree.segments) {
    if (!segment.sample) continue;
    const std::span own = std::exchange(rest, rest.subspan(segment.length)).first(segment.length);
    if (group.is_in_loss(*segment.sample) && !group.computes(*segment.sample))
      sum -= std::accumulate(own.begin(), own.end(), 0.0);
  }
  return sum;
}

void add_tokens(std::span<const GroupReady> batch, const LossSums& sums, const Objective& objective,
                Metrics& metrics) {
  double skipped = 0;
  double entropy = sums.entropy;
  double inputs = 0;
  PrefillCounts prefill;
  for (const GroupReady& ready : batch) {
    const auto& group = std::get<TextGroup>(ready.group);
    const std::vector<int> lengths = group.sampled_lengths();
    for (const int sample : group.skipped)
      skipped += group.is_in_loss(sample) ? lengths[sample] : 0;
    entropy += entropy_of_skipped(group);
    inputs += static_cast<double>(packed_size(ready.group));
    prefill += group.prefill;
  }
  metrics.insert({{"tokens", sums.tokens + skipped},
                  {"input_tokens", inputs},
                  {"entropy", entropy / (sums.tokens + skipped)}});
  if (objective.needs_rewards())
    metrics.insert({{"dropped_tokens", sums.dropped}, {"skipped_tokens", skipped}});
  if (objective.kl_coef > 0) metrics["kl"] = sums.kl / sums.tokens;
  if (objective.teacher_coef) metrics["teacher_kl"] = sums.teacher_kl / sums.tokens;
  if (prefill.tokens > 0) {  // SGLang's servers report none.
    metrics["prefill_tokens"] = static_cast<double>(prefill.tokens);
    metrics["reprefill_tokens"] = static_cast<double>(prefill.repeated);
    metrics["server_time"] = prefill.server_seconds;
    metrics["reprefill_time"] = prefill.repeating_seconds;
  }
}

// `expert_imbalance` is the busiest expert's load over the mean load, averaged over the layers.
void add_experts(const LossSums& sums, Metrics& metrics) {
  Means means;
  double choices = 0;
  for (const std::vector<double>& load : sums.expert_load) {
    const double total = std::accumulate(load.begin(), load.end(), 0.0);
    const auto experts = static_cast<double>(load.size());
    means.add("expert_imbalance", std::ranges::max(load) * experts / total);
    means.add("idle_experts", static_cast<double>(std::ranges::count(load, 0)) / experts);
    choices += total;
  }
  metrics.merge(means.values());
  metrics["routing_mismatch"] = sums.overruled / choices;
}

void add_episodes(std::span<const GroupReady> batch, const LossSums& sums, StepSummary& summary) {
  Means means;
  for (const GroupReady& ready : batch) {
    for (const Episode& episode : std::get<TransitionBatch>(ready.group).episodes) {
      summary.returns.push_back(episode.reward);
      means.add("episode_length", static_cast<double>(episode.steps));
    }
  }
  summary.metrics.insert({{"episodes", static_cast<double>(summary.returns.size())},
                          {"transitions", sums.tokens},
                          {"dropped_transitions", sums.dropped},
                          {"entropy", sums.entropy / sums.tokens},
                          {"value_loss", sums.value_loss / sums.tokens}});
  summary.metrics.merge(means.values());
}

void add_advantages(const TextGroup& group, Advantage kind, std::vector<ShownSample>& shown) {
  const Rewards advantages = group_advantages(group.rewards, kind);
  for (int sample = 0; sample < std::ssize(shown) && sample < std::ssize(advantages); ++sample) {
    if (group.is_in_loss(sample)) shown[sample].advantage = advantages[sample];
  }
}

}  // namespace

StepSummary summarize(Step step, std::span<const GroupReady> batch, const Updated& updated,
                      const Objective& objective) {
  std::int64_t staleness = 0;
  for (const GroupReady& ready : batch) {
    staleness = std::max(staleness, step - step_that_trains(version_range(ready.group).oldest));
  }
  const LossSums& sums = updated.sums;
  StepSummary summary{{{"loss", sums.loss / sums.divisor},
                       {"logprob_gap", sums.logprob_gap / sums.tokens},
                       {"clipped", sums.clipped / sums.tokens},
                       {"grad_norm", updated.grad_norm},
                       {"lr", updated.lr},
                       {"checkpoint_wait", updated.checkpoint_wait},
                       {"staleness", static_cast<double>(staleness)}},
                      batch.front().prompt,
                      batch.front().shown};
  if (!sums.expert_load.empty()) add_experts(sums, summary.metrics);
  if (std::holds_alternative<TransitionBatch>(batch.front().group)) {
    add_episodes(batch, sums, summary);
  } else {
    add_tokens(batch, sums, objective, summary.metrics);
    add_sources(batch, objective, summary.metrics);
    if (objective.needs_rewards())
      add_advantages(std::get<TextGroup>(batch.front().group), objective.advantage, summary.shown);
  }
  if (!objective.needs_rewards()) summary.metrics.erase("clipped");
  if (objective.loss == Loss::kCrossEntropy) {
    for (const char* of_sampling : {"logprob_gap", "staleness", "routing_mismatch"})
      summary.metrics.erase(of_sampling);
  }
  return summary;
}

}  // namespace sluice
