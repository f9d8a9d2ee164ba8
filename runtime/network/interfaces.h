#pragma once

#include <string>

// This machine's IPv4 addresses. These throw UserError.
namespace sluice {

struct HostAndPort {
  std::string host;
  int port = 0;  // If none was given.
};
HostAndPort split_address(const std::string& text);  // HOST or HOST:PORT.

// `host` is an address or a name of this machine, or an interface. `auto` and 0.0.0.0 mean its only
// address besides loopback.
std::string own_ip(const std::string& host);
std::string own_ip_towards(
    const std::string& host);  // By its routes. A failure may pass, so is no UserError.
void check_port_is_free(const std::string& ip, int port);
std::string interface_of(const std::string& ip);

}  // namespace sluice
