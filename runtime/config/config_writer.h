#pragma once

#include <string>

#include "runtime/config/options.h"

namespace sluice {

// Every option's current value, nested by section.
Json to_json(const OptionSet& options);

// The same as YAML that read_config reads back to the same values.
std::string to_yaml(const OptionSet& options);

// A Markdown table of the options, with their current values as the defaults.
std::string to_reference(const OptionSet& options);

}  // namespace sluice
