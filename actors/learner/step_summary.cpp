#include "actors/learner/step_summary.h"

#include <algorithm>
#include <numeric>

#include "learner/loss/advantages.h"
#include "learner/text/packing.h"

// Computes a step's metrics from its batch and its loss sums, for text tasks and control tasks.
namespace sluice {
namespace {

void add_samples(std::span<const GroupReady> batch, const LossSums& sums, Metrics& metrics) {
  Rewards rewards;
  Means users;  // Each of the user's metrics is averaged over the groups that report it.
  double generated = 0;
  double truncated = 0;
  double uniform_groups = 0;
  double skipped = 0;
  double inputs = 0;
  PrefillCounts prefill;
  for (const GroupReady& ready : batch) {
    const auto& group = std::get<TextGroup>(ready.group);
    rewards.insert(rewards.end(), group.rewards.begin(), group.rewards.end());
    generated += std::accumulate(group.lengths.begin(), group.lengths.end(), 0.0);
    truncated += group.truncated;
    if (spread_of(group.rewards).deviation == 0) ++uniform_groups;
    const std::vector<int> lengths = group.sampled_lengths();
    for (const int sample : group.skipped) skipped += lengths[sample];
    inputs += static_cast<double>(packed_size(ready.group));
    prefill += group.prefill;
    users.add(ready.metrics);
  }
  const auto samples = static_cast<double>(rewards.size());
  const MeanStd spread = spread_of(rewards);
  metrics.insert({{"reward", spread.mean},
                  {"reward_std", spread.deviation},
                  {"uniform_groups", uniform_groups},
                  {"failed_samples", samples - count_scored(rewards)},
                  {"kl", sums.kl / sums.tokens},
                  {"dropped_tokens", sums.dropped},
                  {"tokens", sums.tokens + skipped},
                  {"skipped_tokens", skipped},
                  {"input_tokens", inputs},
                  {"completion_length", generated / samples},
                  {"truncated", truncated / samples}});
  if (prefill.tokens > 0) {  // SGLang's servers report none.
    metrics["prefill_tokens"] = static_cast<double>(prefill.tokens);
    metrics["reprefill_tokens"] = static_cast<double>(prefill.repeated);
    metrics["server_time"] = prefill.server_seconds;
    metrics["reprefill_time"] = prefill.repeating_seconds;
  }
  metrics.merge(users.values());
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
                          {"value_loss", sums.value_loss / sums.tokens}});
  summary.metrics.merge(means.values());
}

}  // namespace

StepSummary summarize(Step step, std::span<const GroupReady> batch, const Updated& updated) {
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
  if (sums.entropy != 0) summary.metrics["entropy"] = sums.entropy / sums.tokens;
  if (!sums.expert_load.empty()) add_experts(sums, summary.metrics);
  if (std::holds_alternative<TransitionBatch>(batch.front().group)) {
    add_episodes(batch, sums, summary);
  } else {
    add_samples(batch, sums, summary.metrics);
  }
  return summary;
}

}  // namespace sluice
