#include "actors/evaluation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

namespace sluice {

double pass_at(int k, int samples, int passed) {
  double all_miss = 1;
  for (int drawn = 0; drawn < k; ++drawn) {
    all_miss *= std::max(0.0, static_cast<double>(samples - passed - drawn)) / (samples - drawn);
  }
  return 1 - all_miss;
}

Evaluation::Evaluation(PolicyVersion version, const EvalOptions& options, const Inputs& inputs,
                       Instant now)
    : version_(version), options_(options), is_control_(inputs.spaces.has_value()), start_(now) {
  for (PromptId prompt{.held_out = true}; prompt.row < std::ssize(inputs.eval_prompt_tokens);
       ++prompt.row) {
    if (inputs.tokens_in(prompt) <= inputs.max_prompt_tokens) {
      waiting_.push_back({prompt});
    } else {
      ++counts_["skipped_prompts"];
    }
  }
  left_ = std::ssize(waiting_);
  counts_[is_control_ ? "episodes" : "prompts"] = static_cast<double>(left_);
}

Attempt Evaluation::take() {
  const Attempt attempt = waiting_.front();
  waiting_.pop_front();
  return attempt;
}

// A sample that failed counts neither way, and so a prompt with fewer than k left has no pass@k.
void Evaluation::add(const Rewards& rewards, const Metrics& metrics) {
  --left_;
  means_.add(metrics);
  int passed = 0;
  for (const auto& reward : rewards) {
    if (!reward) continue;
    means_.add("reward", *reward);
    if (*reward >= options_.pass_reward) ++passed;
  }
  const int scored = count_scored(rewards);
  counts_["samples"] += options_.samples;
  counts_["failed_samples"] += options_.samples - scored;
  for (int k = 1; k <= scored && !is_control_; ++k) {
    if (!std::has_single_bit(static_cast<unsigned>(k)) && k != options_.samples) continue;
    means_.add("pass@" + std::to_string(k), pass_at(k, scored, passed));
  }
}

void Evaluation::skip() {
  --left_;
  --counts_["prompts"];
  ++counts_["skipped_prompts"];
}

EvalRow Evaluation::row(Instant now) const {
  Metrics metrics = means_.values();
  metrics.insert(counts_.begin(), counts_.end());
  metrics.insert({{"reward", NAN}, {"samples", 0}, {"failed_samples", 0}});
  metrics["seconds"] = in_seconds(now - start_);
  return {step_that_publishes(version_), metrics};
}

}  // namespace sluice
