#pragma once

#include <string>
#include <string_view>

#include "runtime/config/options.h"

namespace sluice {

// Finds the suggestions for "Did you mean ...?" errors.

// Returns how many letters must be added, removed or replaced to turn `from` into `to`.
std::size_t edit_distance(std::string_view from, std::string_view to);

// Returns the declared key that the user most likely meant. `typed` may be misspelt, in the wrong
// section, or another tool's name for the same setting.
std::string nearest_key(std::string_view typed, const OptionSet& options);

}  // namespace sluice
