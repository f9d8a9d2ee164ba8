#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/wire/fields.h"

namespace sluice {

// The address and key with which a host takes part in a trial's network. The default value reaches
// only this machine.
struct Access {
  std::string ip{};  // The address that the host's sockets listen on, or empty for local sockets.
  std::string key_file{};
  WIRE_FIELDS(ip, key_file);
};

// Returns the HOST:PORT of a TCP address, and nothing for any other address.
inline std::optional<std::string> tcp_part_of(const std::string& address) {
  constexpr std::string_view kScheme = "tcp://";
  return address.starts_with(kScheme) ? std::optional(address.substr(kScheme.size()))
                                      : std::nullopt;
}

}  // namespace sluice
