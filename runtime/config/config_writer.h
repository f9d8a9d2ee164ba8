#pragma once

#include <map>
#include <string>

#include "runtime/config/options.h"

namespace sluice {

// Writes a set of config options as JSON, as YAML, or as reference documentation.

// Returns every option's current value, nested by section.
Json to_json(const OptionSet& options);

// The values of settings by key, as text for people. A setting without a value has an empty string.
using SettingTexts = std::map<std::string, std::string>;
SettingTexts to_texts(const OptionSet& options);
std::string setting_text(const Json& value);

// Returns the current values as YAML, which read_config reads back unchanged.
std::string to_yaml(const OptionSet& options);

// Returns a Markdown table of the options, with their current values as the defaults.
std::string to_reference(const OptionSet& options);

}  // namespace sluice
