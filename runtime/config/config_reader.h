#pragma once

#include <string>
#include <vector>

#include "runtime/config/options.h"
#include "runtime/os/files.h"

namespace sluice {

// Reads YAML config files and command-line overrides into a set of declared options.

inline constexpr std::int64_t kMaxConfigBytes = 1 << 20;

// Sets `options` from the `text` of a YAML file and then from "key=value" overrides. Throws
// UserError, naming the place, for an unknown or repeated key, a bad value, or a required key that
// is missing.
void read_config(const OptionSet& options, const fs::path& file, const std::string& text,
                 const std::vector<std::string>& overrides);
void read_overrides(const OptionSet& options, const std::vector<std::string>& overrides);

}  // namespace sluice
