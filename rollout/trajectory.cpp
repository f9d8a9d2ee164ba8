#include "rollout/trajectory.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sluice {

std::string name_of(PromptId prompt) {
  return (prompt.held_out ? "held-out row " : "row ") + std::to_string(prompt.row);
}

KeptTokens KeptTokens::of(const std::vector<std::vector<Token>>& lists) {
  std::vector<std::int32_t> ends;
  std::vector<Token> tokens;
  for (const std::vector<Token>& list : lists) {
    tokens.insert(tokens.end(), list.begin(), list.end());
    ends.push_back(static_cast<std::int32_t>(tokens.size()));
  }
  return {Array(std::move(ends)), Array(std::move(tokens))};
}

Array<Token> KeptTokens::operator[](std::int64_t index) const {
  return {tokens.span().first(ends[index]).subspan(index > 0 ? ends[index - 1] : 0),
          tokens.owner()};
}

bool KeptTokens::well_formed(std::int64_t count) const {
  return empty() || (ends.size() == count && ends[0] >= 0 && std::ranges::is_sorted(ends) &&
                     ends[count - 1] == tokens.size());
}

bool Completions::well_formed() const {
  const std::int64_t total = std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0});
  if (lengths.empty() || std::ranges::min(lengths) <= 0 || tokens.size() != total ||
      logprobs.size() != total || versions.size() != total || !kept.well_formed(total)) {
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

PrefillCounts& PrefillCounts::operator+=(const PrefillCounts& other) {
  tokens += other.tokens;
  repeated += other.repeated;
  server_seconds += other.server_seconds;
  repeating_seconds += other.repeating_seconds;
  return *this;
}

bool TrajectoryTree::well_formed(int samples) const {
  const auto is_below = [](std::optional<int> index, int end) {
    return !index || (*index >= 0 && *index < end);
  };
  std::int64_t total = 0;
  std::int64_t sampled = 0;
  for (int index = 0; const auto& [parent, length, sample] : segments) {
    if (length <= 0 || !is_below(parent, index++) || !is_below(sample, samples)) return false;
    if (sample && !parent) return false;  // No token would predict its first token.
    total += length;
    if (sample) sampled += length;
  }
  return sampled > 0 && tokens.size() == total && logprobs.size() == sampled &&
         versions.size() == sampled && routing.size() % total == 0 && kept.well_formed(sampled);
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

VersionRange TextGroup::version_range() const {
  const auto [oldest, newest] = std::ranges::minmax(tree.versions);
  return {oldest, newest};
}

std::vector<int> TextGroup::sampled_lengths() const {
  std::vector<int> result(lengths.size());
  for (const Segment& segment : tree.segments) {
    if (segment.sample) result[*segment.sample] += segment.length;
  }
  return result;
}

bool TextGroup::is_in_loss(int sample) const {
  return (rewards[sample] || !needs_rewards) && std::ranges::count(masked, sample) == 0;
}

bool TextGroup::computes(int sample) const {
  return is_in_loss(sample) && std::ranges::count(skipped, sample) == 0;
}

bool TextGroup::well_formed() const {
  return tree.well_formed(static_cast<int>(lengths.size())) && rewards.size() == lengths.size() &&
         (!needs_rewards || count_scored(rewards) >= kFewestScoredSamples);
}

}  // namespace sluice
