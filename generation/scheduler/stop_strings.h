#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// Finds stop strings in a sample as it grows, from the bytes that each token stands for.
class StopStrings {
 public:
  StopStrings(std::vector<std::string> strings, std::vector<std::vector<char>> token_bytes)
      : strings_(std::move(strings)), token_bytes_(std::move(token_bytes)) {}

  // Returns whether `token` completes a stop string. `tail` starts empty, and this keeps the end of
  // the sample's text in it.
  bool ends_with(Token token, std::string& tail) const {
    if (token >= std::ssize(token_bytes_)) return false;
    tail.append(token_bytes_[token].begin(), token_bytes_[token].end());
    bool is_found = false;
    std::size_t longest = 0;
    for (const std::string& string : strings_) {
      is_found |= tail.find(string) != std::string::npos;
      longest = std::max(longest, string.size());
    }
    tail.erase(0, is_found ? tail.size() : tail.size() - std::min(tail.size(), longest));
    return is_found;
  }

 private:
  std::vector<std::string> strings_;
  std::vector<std::vector<char>> token_bytes_;
};

}  // namespace sluice
