#pragma once

#include <string>
#include <string_view>

#include "runtime/config/options.h"

namespace sluice {

// How many letters must be added, removed or replaced.
std::size_t edit_distance(std::string_view from, std::string_view to);

// The declared key that someone who typed `typed` most likely meant. It may be misspelt, in the
// wrong section, or another tool's name for the same thing.
std::string nearest_key(std::string_view typed, const OptionSet& options);

}  // namespace sluice
