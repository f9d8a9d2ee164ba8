#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/config/options.h"

// Reads and writes the config values that name a user's functions.
namespace sluice {

inline constexpr double kMaxWeight = 1e6;

struct WeightedReward {
  std::string function;
  double weight = 1;
  std::string kwargs{};  // A JSON object, or empty.
  // These two say how the function is called, and do not change its scores.
  std::optional<int> max_concurrent{};
  int retries = 0;
};

// "file.py:name" gets an absolute path. A module's or a built-in's name stays as it is.
std::string function_name(const Setting& setting);

// Returns the option task.reward, bound to `rewards`. A data set's own reward has the same form.
Option reward_option(std::vector<WeightedReward>& rewards);

}  // namespace sluice
