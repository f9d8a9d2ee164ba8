#pragma once

#include <string>

// These functions parse IPv4 addresses and look up this machine's own. They throw UserError on bad
// input.
namespace sluice {

struct HostAndPort {
  std::string host;
  int port = 0;  // The port, or 0 if none was given.
};
HostAndPort split_address(const std::string& text);  // Parses HOST or HOST:PORT.

// Resolves `host`, which is an address, a name or an interface of this machine. `auto` and 0.0.0.0
// mean the machine's only address besides loopback.
std::string own_ip(const std::string& host);
// Returns the local address that routes to `host`. A failure may be temporary, so it is not a
// UserError.
std::string own_ip_towards(const std::string& host);
void check_port_is_free(const std::string& ip, int port);
std::string interface_of(const std::string& ip);

}  // namespace sluice
