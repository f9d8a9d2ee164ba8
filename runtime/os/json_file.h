#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "runtime/base/errors.h"
#include "runtime/os/files.h"

namespace sluice {

// Reads JSON files that may be damaged or come from elsewhere, with limits on size and depth.

inline constexpr std::int64_t kMaxJsonBytes = 16 << 20;

// Throws UserError, naming `file`, unless `text` is a JSON object of modest depth.
inline nlohmann::json parse_object(std::string_view text, const fs::path& file) {
  constexpr int kMaxDepth = 32;
  const auto limit_depth = [&](int depth, auto /*event*/, auto& /*value*/) {
    if (depth > kMaxDepth) throw UserError("{} nests over {} deep", file.string(), kMaxDepth);
    return true;
  };
  try {
    nlohmann::json object = nlohmann::json::parse(text, limit_depth);
    if (!object.is_object()) throw UserError("{} does not hold a JSON object", file.string());
    return object;
  } catch (const nlohmann::json::exception& error) {
    throw UserError("{} is not valid JSON: {:.200}", file.string(), error.what());
  }
}

// Returns the whole number under `key`, from 0 to `most`. Throws UserError or
// nlohmann::json::exception, neither of which names the file.
inline std::int64_t count_in(const nlohmann::json& object, const char* key,
                             std::int64_t most = 1LL << 60) {
  const nlohmann::json& value = object.at(key);
  if (!value.is_number_unsigned() ||
      value.get<std::uint64_t>() > static_cast<std::uint64_t>(most)) {
    throw UserError("'{}' is not a whole number from 0 to {}", key, most);
  }
  return value.get<std::int64_t>();
}

inline nlohmann::json read_object(const fs::path& file) {
  return parse_object(read_file(file, kMaxJsonBytes), file);
}

}  // namespace sluice
