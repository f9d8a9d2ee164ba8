#pragma once

#include <string>
#include <string_view>

#include "runtime/os/files.h"

namespace sluice {

// Puts '?' in the place of each control character but newline and tab, and mends what is not
// UTF-8. Text that a model or a user's code wrote then cannot steer a terminal or spoil a page.
std::string printable(std::string_view text);

// A trial stores its paths in JSON and YAML, which hold only Unicode. Returns the path, or throws
// UserError.
fs::path in_utf8(fs::path path);

}  // namespace sluice
