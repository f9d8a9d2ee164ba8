// Tracks the held-out prompts of one evaluation, and turns their rewards into a row of metrics.

#include "actors/manager/evaluation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

namespace sluice {

double pass_at(int k, int samples, int passed) {
  double all_miss = 1;
  for (int drawn = 0; drawn < k; ++drawn) {
    all_miss *= std::max(0.0, static_cast<double>(samples - passed - drawn)) / (samples - drawn);
  }
  return 1 - all_miss;
}

Evaluation::Evaluation(PolicyVersion version, EvalOptions options, const Inputs& inputs,
                       Instant now)
    : version_(version), options_(std::move(options)), start_(now) {
  for (PromptId prompt{.held_out = true}; prompt.row < std::ssize(inputs.eval_prompt_tokens);
       ++prompt.row) {
    if (inputs.tokens_in(prompt) <= inputs.max_prompt_tokens) {
      waiting_.push_back({prompt});
    } else {
      ++counts_["skipped_prompts"];
    }
  }
  left_ = std::ssize(waiting_);
  counts_[inputs.spaces ? "episodes" : "prompts"] = static_cast<double>(left_);
}

Attempt Evaluation::take() {
  const Attempt attempt = waiting_.front();
  waiting_.pop_front();
  return attempt;
}

// A failed sample is left out of the mean reward, and counts as not passed.
void Evaluation::add(const Rewards& rewards, const Rewards& judged, const Metrics& metrics) {
  --left_;
  means_.add(metrics);
  for (const auto& reward : rewards) {
    if (!reward) continue;
    means_.add("reward", *reward);
    lowest_reward_ = std::min(*reward, lowest_reward_.value_or(*reward));
  }
  counts_["samples"] += options_.samples;
  counts_["failed_samples"] += options_.samples - count_scored(rewards);
  if (judged.empty()) return;
  has_passes_ = has_passes_ || count_scored(judged) > 0;
  const auto passed = static_cast<int>(std::ranges::count_if(
      judged, [&](const std::optional<double>& score) { return score >= options_.pass_reward; }));
  // pass@k is reported for each power of two, and for the full number of samples.
  for (int k = 1; k <= options_.samples; ++k) {
    if (!std::has_single_bit(static_cast<unsigned>(k)) && k != options_.samples) continue;
    means_.add("pass@" + std::to_string(k), pass_at(k, options_.samples, passed));
  }
}

void Evaluation::skip() {
  --left_;
  --counts_["prompts"];
  ++counts_["skipped_prompts"];
}

EvalRow Evaluation::row(Instant now) const {
  Metrics metrics = means_.values();
  if (!has_passes_)
    std::erase_if(metrics, [](const auto& metric) { return metric.first.starts_with("pass@"); });
  if (lowest_reward_) metrics["lowest_reward"] = *lowest_reward_;
  metrics.insert(counts_.begin(), counts_.end());
  // These defaults apply only where the evaluation produced no value.
  metrics.insert({{"reward", NAN}, {"samples", 0}, {"failed_samples", 0}});
  metrics["seconds"] = in_seconds(now - start_);
  return {step_that_publishes(version_), metrics};
}

}  // namespace sluice
