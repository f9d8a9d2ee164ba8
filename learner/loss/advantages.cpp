#include "learner/loss/advantages.h"

#include <cmath>

#include "runtime/base/errors.h"

namespace sluice {

// This is Welford's method, under which equal rewards have exactly their own mean, and so zero
// advantage.
MeanStd spread_of(const Rewards& rewards) {
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const auto& reward : rewards) {
    if (!reward) continue;
    const double deviation = *reward - mean;
    mean += deviation / ++count;
    squares += deviation * (*reward - mean);
  }
  INVARIANT(count > 0);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

Rewards group_advantages(const Rewards& rewards, Advantage kind) {
  const MeanStd spread = spread_of(rewards);
  double unit = 1;
  if (kind == Advantage::kStandardized) unit = spread.deviation + 1e-6;
  if (kind == Advantage::kLeaveOneOut) unit = 1 - (1.0 / count_scored(rewards));
  Rewards advantages = rewards;
  for (auto& value : advantages) {
    if (value) value = (*value - spread.mean) / unit;
  }
  return advantages;
}

std::vector<int> samples_without_advantage(const Rewards& rewards) {
  const double mean = spread_of(rewards).mean;
  std::vector<int> samples;
  for (int sample = 0; sample < std::ssize(rewards); ++sample) {
    if (rewards[sample] == mean) samples.push_back(sample);
  }
  return samples;
}

std::vector<float> generalized_advantages(const TransitionBatch& transition_batch,
                                          std::span<const float> values,
                                          std::span<const float> reached,
                                          const ControlOptions& options) {
  const double gamma = options.gamma;
  std::vector<float> advantages(transition_batch.size());
  for (std::int64_t i = transition_batch.size() - 1; i >= 0; --i) {
    const std::int64_t next = i + transition_batch.environments;
    const bool goes_on =
        next < transition_batch.size() && transition_batch.at(i, TransitionBatch::kEnded) == 0;
    const double future =
        transition_batch.at(i, TransitionBatch::kTerminated) == 0 ? reached[i] : 0;
    const double deviation =
        (options.reward_scale * transition_batch.at(i, TransitionBatch::kReward)) +
        (gamma * future) - values[i];
    advantages[i] = static_cast<float>(
        deviation + (goes_on ? gamma * options.gae_lambda * advantages[next] : 0));
  }
  return advantages;
}

}  // namespace sluice
