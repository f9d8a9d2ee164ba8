#include "runtime/config/spelling.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <sstream>
#include <tuple>
#include <vector>

namespace sluice {
namespace {

constexpr std::size_t kLongestKey = 120;

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

std::vector<std::string> patterns_of(const ForeignKeys& foreign) {
  std::istringstream words(foreign.patterns);
  return {std::istream_iterator<std::string>(words), {}};
}

const ForeignKeys* find_foreign(std::string_view typed, const OptionSet& options) {
  // Hydra, which reads verl's settings, puts a plus before a new key.
  const std::string dotted =
      fmt::format(".{}.", typed.substr(std::min(typed.find_first_not_of('+'), typed.size())));
  for (const ForeignKeys& foreign : options.foreign_keys()) {
    for (const std::string& pattern : patterns_of(foreign)) {
      if (::fnmatch(fmt::format("*.{}.*", pattern).c_str(), dotted.c_str(), 0) == 0)
        return &foreign;
    }
  }
  return nullptr;
}

// The part after the last dot is compared first, so that a key in the wrong section is found.
std::optional<std::string> nearest_key(std::string_view typed, const OptionSet& options) {
  std::vector<std::tuple<std::size_t, std::size_t, std::string>> candidates;
  const auto consider = [&](std::string_view spelling, const std::string& key) {
    if (!is_near_miss(last_part(typed), spelling)) return;
    candidates.emplace_back(edit_distance(last_part(typed), spelling), edit_distance(typed, key),
                            key);
  };
  for (const Option& option : options.all()) consider(last_part(option.key), option.key);
  for (const ForeignKeys& foreign : options.foreign_keys()) {
    for (const std::string& pattern : patterns_of(foreign)) {
      if (*foreign.key != '\0' && pattern.find('.') == std::string::npos)
        consider(pattern, foreign.key);
    }
  }
  if (candidates.empty()) return std::nullopt;
  return std::get<std::string>(std::ranges::min(candidates));
}

}  // namespace

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector cost(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

bool is_near_miss(std::string_view typed, std::string_view name) {
  const std::size_t most_slips = name.size() < 8 ? std::min<std::size_t>(name.size() / 2, 1) : 2;
  return typed.size() <= name.size() + most_slips && edit_distance(typed, name) <= most_slips;
}

std::string explain_unknown_key(std::string_view typed, const OptionSet& options) {
  typed = typed.substr(0, kLongestKey);
  if (const ForeignKeys* foreign = find_foreign(typed, options)) {
    const std::string note = *foreign->note != '\0' ? fmt::format(". {}", foreign->note) : "";
    if (*foreign->key == '\0') return fmt::format("{} is not supported{}", typed, note);
    return fmt::format("Sluice's key for {} is {}{}", typed, foreign->key, note);
  }
  const std::optional<std::string> nearest = nearest_key(typed, options);
  return fmt::format(
      "unknown key '{}'. {}", typed,
      nearest ? fmt::format("Did you mean '{}'?", *nearest) : "`sluice keys` lists the keys");
}

}  // namespace sluice
