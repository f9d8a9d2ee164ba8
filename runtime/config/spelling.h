#pragma once

#include <string>
#include <string_view>

#include "runtime/config/options.h"

// Finds what a user meant by a name that does not exist.
namespace sluice {

// Returns how many letters must be added, removed, replaced or swapped to turn `from` into `to`.
std::size_t edit_distance(std::string_view from, std::string_view to);
// Returns whether `typed` is close enough to `name` to be a slip of the fingers.
bool is_near_miss(std::string_view typed, std::string_view name);

// Returns the error for a key that is not declared. The key may be another tool's, misspelt, or in
// the wrong section.
std::string explain_unknown_key(std::string_view typed, const OptionSet& options);

}  // namespace sluice
