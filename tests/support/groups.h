#pragma once

#include <utility>
#include <vector>

#include "rollout/tree_builder.h"

namespace sluice {

inline Completions completions_of(const std::vector<std::vector<Token>>& samples,
                                  PolicyVersion version = {}, float logprob = -1) {
  Completions result;
  std::vector<Token> tokens;
  for (const auto& sample : samples) {
    result.lengths.push_back(static_cast<int>(sample.size()));
    tokens.insert(tokens.end(), sample.begin(), sample.end());
  }
  result.logprobs = Array<float>(std::vector(tokens.size(), logprob));
  result.versions = Array<PolicyVersion>(std::vector(tokens.size(), version));
  result.tokens = Array<Token>(std::move(tokens));
  return result;
}

inline TextGroup scored_group(std::span<const Token> prompt, const Completions& completions,
                              Rewards rewards) {
  TextGroup group = text_group(prompt, completions);
  group.rewards = std::move(rewards);
  return group;
}

inline TextGroup group_of(const std::vector<Token>& prompt,
                          const std::vector<std::vector<Token>>& samples, Rewards rewards) {
  return scored_group(prompt, completions_of(samples), std::move(rewards));
}

inline std::vector<Token> sampled_tokens(const TrajectoryTree& tree) {
  std::vector<Token> sampled;
  for (auto next = tree.tokens.begin(); const Segment& segment : tree.segments) {
    if (segment.sample) sampled.insert(sampled.end(), next, next + segment.length);
    next += segment.length;
  }
  return sampled;
}

template <class T>
std::vector<T> values_of(const Array<T>& array) {
  return {array.begin(), array.end()};
}

}  // namespace sluice
