#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace sluice {

// The ways to report a user's mistake, a failed system call, and a bug in Sluice.

// A user's mistake. The text names the file, the key and the remedy.
class UserError : public std::runtime_error {
 public:
  template <class... Args>
  explicit UserError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Throws std::system_error for errno, as "cannot <action>: <reason>".
[[noreturn]] void throw_errno(std::string_view action);

[[noreturn]] void invariant_failed(const char* condition,
                                   std::source_location where = std::source_location::current());

}  // namespace sluice

// Ends the process on a bug of our own, in release builds too.
#define INVARIANT(condition) ((condition) ? void() : ::sluice::invariant_failed(#condition))
