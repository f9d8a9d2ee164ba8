#pragma once

#include <utility>
#include <vector>

#include "rollout/trajectory.h"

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

inline TextGroup group_of(std::vector<Token> prompt, const std::vector<std::vector<Token>>& samples,
                          Rewards rewards) {
  return {Array<Token>(std::move(prompt)), completions_of(samples), std::move(rewards)};
}

template <class T>
std::vector<T> values_of(const Array<T>& array) {
  return {array.begin(), array.end()};
}

}  // namespace sluice
