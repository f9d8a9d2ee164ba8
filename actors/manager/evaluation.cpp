// Tracks the held-out prompts of one evaluation, and turns their rewards into a row of metrics.

#include "actors/manager/evaluation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "learner/loss/advantages.h"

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
    const bool fits = inputs.tokens_in(prompt) <= inputs.prompt_limit(/*held_out=*/true);
    if (fits) waiting_.push_back({prompt});
    const char* unit = inputs.spaces ? "episodes" : "prompts";
    for (Totals* totals : totals_for(inputs.source_of(prompt).name))
      ++totals->counts[fits ? unit : "skipped_prompts"];
  }
  left_ = std::ssize(waiting_);
}

std::vector<Evaluation::Totals*> Evaluation::totals_for(const std::string& source) {
  if (source.empty()) return {&totals_[""]};
  return {&totals_[""], &totals_[source]};
}

Attempt Evaluation::take() {
  const Attempt attempt = waiting_.front();
  waiting_.pop_front();
  return attempt;
}

// A failed sample is left out of the mean reward, and counts as not passed.
void Evaluation::add(const Rewards& rewards, const Rewards& judged, const Metrics& metrics,
                     HeldOutLoss loss, const std::string& source) {
  --left_;
  const auto passed = static_cast<int>(std::ranges::count_if(
      judged, [&](const std::optional<double>& score) { return score >= options_.pass_reward; }));
  for (Totals* totals : totals_for(source)) {
    totals->means.add(metrics);
    totals->loss = {totals->loss.sum + loss.sum, totals->loss.tokens + loss.tokens};
    std::ranges::copy_if(rewards, std::back_inserter(totals->rewards),
                         &std::optional<double>::has_value);
    totals->counts["samples"] += rewards.empty() ? 1 : options_.samples;
    totals->counts["failed_samples"] +=
        static_cast<double>(std::ssize(rewards) - count_scored(rewards));
    totals->has_passes |= count_scored(judged) > 0;
    // pass@k is reported for each power of two, and for the full number of samples.
    for (int k = 1; !judged.empty() && k <= options_.samples; ++k) {
      if (!std::has_single_bit(static_cast<unsigned>(k)) && k != options_.samples) continue;
      totals->means.add("pass@" + std::to_string(k), pass_at(k, options_.samples, passed));
    }
  }
}

void Evaluation::skip(const std::string& source) {
  --left_;
  for (Totals* totals : totals_for(source)) {
    --totals->counts["prompts"];
    ++totals->counts["skipped_prompts"];
  }
}

Metrics Evaluation::Totals::metrics() const {
  Metrics all = means.values();
  if (!has_passes)
    std::erase_if(all, [](const auto& metric) { return metric.first.starts_with("pass@"); });
  if (!rewards.empty()) {
    double sum = 0;
    for (const auto& reward : rewards) sum += reward.value_or(0);
    all.insert({{"reward", sum / static_cast<double>(rewards.size())},
                {"reward_std", spread_of(rewards).deviation},
                {"lowest_reward", std::ranges::min(rewards).value_or(0)}});
  }
  if (loss.tokens > 0) all.insert({{"loss", loss.sum / loss.tokens}, {"tokens", loss.tokens}});
  all.insert(counts.begin(), counts.end());
  // These defaults apply only where the evaluation produced no value.
  all.insert({{"samples", 0}, {"failed_samples", 0}});
  if (loss.tokens == 0) all.insert({"reward", NAN});
  return all;
}

EvalRow Evaluation::row(Instant now) const {
  Metrics metrics{{"seconds", in_seconds(now - start_)}};
  for (const auto& [source, totals] : totals_) {
    for (const auto& [name, value] : totals.metrics())
      metrics[source.empty() ? name : metric_of_source(source, name)] = value;
  }
  return {step_that_publishes(version_), metrics};
}

}  // namespace sluice
