#pragma once

#include <string>
#include <string_view>

#include "runtime/os/files.h"

namespace sluice {

// Makes untrusted text and paths safe to show and to store.

// Replaces each control character except newline and tab with '?', and repairs invalid UTF-8. Text
// that a model or a user's code wrote then cannot control a terminal or corrupt a page.
std::string printable(std::string_view text);

// Returns the path if it is UTF-8, and otherwise throws UserError. A trial stores its paths in JSON
// and YAML, which hold only Unicode.
fs::path in_utf8(fs::path path);

}  // namespace sluice
