// Suggests the config key that a user probably meant.

#include "runtime/config/spelling.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace sluice {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// The part after the last dot is compared first, so that a key in the wrong section is found. An
// option also matches the names by which other tools know it.
std::string nearest_key(std::string_view typed, const OptionSet& options) {
  const auto last_part = [](std::string_view key) { return key.substr(key.rfind('.') + 1); };
  constexpr std::size_t kMaxKey = 80;
  typed = typed.substr(0, kMaxKey);
  std::string_view nearest;
  std::pair least{std::numeric_limits<std::size_t>::max(), std::size_t{0}};
  const auto consider = [&](std::string_view spelling, std::string_view key) {
    const std::pair distance{edit_distance(last_part(typed), spelling), edit_distance(typed, key)};
    if (distance < least) std::tie(least, nearest) = std::tie(distance, key);
  };
  for (const Option& option : options.all()) {
    const std::string_view key = option.key;
    consider(last_part(key), key);
    for (const std::string& other : option.known_as) consider(other, key);
  }
  return std::string(nearest);
}

}  // namespace sluice
