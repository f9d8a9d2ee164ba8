#include "rollout/trajectory.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sluice {

std::string name_of(PromptId prompt) {
  return (prompt.held_out ? "held-out row " : "row ") + std::to_string(prompt.row);
}

bool Completions::well_formed() const {
  const std::int64_t total = std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0});
  if (lengths.empty() || std::ranges::min(lengths) <= 0 || tokens.size() != total ||
      logprobs.size() != total || versions.size() != total) {
    return false;
  }
  std::int64_t passed = 0;  // The end of the last observation, or the start of the sample.
  std::int64_t sample_end = 0;
  auto length = lengths.begin();
  for (const Observation& reply : observations) {
    while (sample_end <= reply.start && length != lengths.end()) {
      passed = std::exchange(sample_end, sample_end + *length++);
    }
    if (reply.start <= passed || reply.length <= 0 || reply.length >= sample_end - reply.start)
      return false;
    passed = reply.start + reply.length;
  }
  return true;
}

std::vector<bool> Completions::sampled() const {
  std::vector<bool> marks(tokens.size(), true);
  for (const Observation& reply : observations)
    std::fill_n(marks.begin() + reply.start, reply.length, false);
  return marks;
}

bool TransitionBatch::well_formed() const {
  return steps > 0 && environments > 0 && transitions.size() % size() == 0 &&
         transitions.size() / size() > kObservation;
}

VersionRange Completions::version_range() const {
  const auto [oldest, newest] = std::ranges::minmax(versions);
  return {oldest, newest};
}

int count_scored(const Rewards& rewards) {
  return static_cast<int>(std::ssize(rewards) -
                          std::count(rewards.begin(), rewards.end(), std::nullopt));
}

bool is_well_formed(const Group& group) {
  return std::visit([](const auto& kind) { return kind.well_formed(); }, group);
}

VersionRange version_range(const Group& group) {
  return std::visit([](const auto& kind) { return kind.version_range(); }, group);
}

std::vector<int> Completions::sampled_lengths() const {
  const std::vector<bool> is_sampled = sampled();
  std::vector<int> result;
  auto start = is_sampled.begin();
  for (const int length : lengths) {
    result.push_back(static_cast<int>(std::count(start, start + length, true)));
    start += length;
  }
  return result;
}

bool TextGroup::computes(int sample) const {
  return rewards[sample] && std::ranges::count(skipped, sample) == 0;
}

bool TextGroup::well_formed() const {
  return prompt.size() > 0 && completions.well_formed() &&
         completions.routing.size() % input_tokens() == 0 &&
         rewards.size() == completions.lengths.size() &&
         count_scored(rewards) >= kFewestScoredSamples;
}

}  // namespace sluice
