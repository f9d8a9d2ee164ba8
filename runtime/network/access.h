#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/wire/fields.h"

namespace sluice {

// How a host takes part in a trial's network. The default reaches this machine alone.
struct Access {
  std::string ip{};  // That its sockets listen on. If empty they are local ones.
  std::string key_file{};
  WIRE_FIELDS(ip, key_file);
};

// The HOST:PORT of a TCP address. Any other address has none.
inline std::optional<std::string> tcp_part_of(const std::string& address) {
  constexpr std::string_view kScheme = "tcp://";
  return address.starts_with(kScheme) ? std::optional(address.substr(kScheme.size()))
                                      : std::nullopt;
}

}  // namespace sluice
