#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rollout/trajectory.h"

// The built-in task `reverse`: given "47=", write "74". Tokens 0 to 9 are the digits, and 10 is
// the equals sign.
namespace sluice::reverse_task {

inline constexpr int kRows = 100;
inline constexpr int kPromptTokens = 3;
inline constexpr int kVocabulary = 11;

std::vector<Token> prompt(std::int64_t row);

// Returns the fraction of the answer's digits that the completion has in the right place.
double reward(std::int64_t row, std::span<const Token> completion);

std::string text(std::span<const Token> tokens);

}  // namespace sluice::reverse_task
