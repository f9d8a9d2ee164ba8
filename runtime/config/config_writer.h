#pragma once

#include <string>

#include "runtime/config/options.h"

namespace sluice {

// Writes a set of config options as JSON, as YAML, or as reference documentation.

// Returns every option's current value, nested by section.
Json to_json(const OptionSet& options);

// Returns the current values as YAML, which read_config reads back unchanged.
std::string to_yaml(const OptionSet& options);

// Returns a Markdown table of the options, with their current values as the defaults.
std::string to_reference(const OptionSet& options);

}  // namespace sluice
