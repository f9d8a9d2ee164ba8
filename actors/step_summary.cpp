#include "actors/step_summary.h"

#include <algorithm>

#include "learner/advantages.h"

namespace sluice {
namespace {

// Each is the mean over the groups that have it.
Metrics users_metrics(std::span<const GroupReady> batch) {
  Metrics means;
  Metrics counts;
  for (const GroupReady& ready : batch) {
    for (const auto& [name, value] : ready.metrics) {
      means[name] += (value - means[name]) / ++counts[name];
    }
  }
  return means;
}

}  // namespace

StepSummary summarize(Step step, std::span<const GroupReady> batch, const Updated& updated) {
  Rewards rewards;
  double generated = 0;
  double truncated = 0;
  double uniform_groups = 0;
  double staleness = 0;
  for (const GroupReady& ready : batch) {
    const Group& group = ready.group;
    rewards.insert(rewards.end(), group.rewards.begin(), group.rewards.end());
    generated += static_cast<double>(group.completions.tokens.size());
    truncated += group.completions.truncated;
    if (spread_of(group.rewards).deviation == 0) ++uniform_groups;
    const Step fresh_for = step_that_trains(group.completions.version_range().oldest);
    staleness = std::max(staleness, static_cast<double>(step - fresh_for));
  }
  const auto samples = static_cast<double>(rewards.size());
  const Spread spread = spread_of(rewards);
  const LossSums& sums = updated.sums;

  Metrics metrics{{"reward", spread.mean},
                  {"reward_std", spread.deviation},
                  {"uniform_groups", uniform_groups},
                  {"failed_samples", samples - count_scored(rewards)},
                  {"loss", sums.loss / sums.divisor},
                  {"kl", sums.kl / sums.tokens},
                  {"logprob_gap", sums.logprob_gap / sums.tokens},
                  {"dropped_tokens", sums.dropped},
                  {"clipped", sums.clipped / sums.tokens},
                  {"grad_norm", updated.grad_norm},
                  {"lr", updated.lr},
                  {"checkpoint_wait", updated.checkpoint_wait},
                  {"tokens", sums.tokens},
                  {"completion_length", generated / samples},
                  {"truncated", truncated / samples},
                  {"staleness", staleness}};
  if (sums.entropy != 0) metrics["entropy"] = sums.entropy / sums.tokens;
  metrics.merge(users_metrics(batch));
  return {metrics, batch.front().prompt, batch.front().shown};
}

}  // namespace sluice
