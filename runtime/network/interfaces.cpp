// Parses HOST:PORT, and chooses and checks the IPv4 address on which this machine listens.

#include "runtime/network/interfaces.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <regex>
#include <vector>

#include "runtime/base/errors.h"
#include "runtime/os/files.h"

namespace sluice {
namespace {

struct Interface {
  std::string name;
  std::string ip;
};

std::string dotted(const sockaddr& address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in&>(address).sin_addr, text.data(),
                     text.size());
}

bool is_loopback(const std::string& ip) { return ip.starts_with("127."); }

std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    if ((each->ifa_flags & IFF_RUNNING) == 0) continue;
    found.push_back({each->ifa_name, dotted(*each->ifa_addr)});
  }
  return found;
}

std::optional<sockaddr> resolve(const std::string& host) {
  addrinfo hints{};
  hints.ai_family = AF_INET;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), "1", &hints, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  return *found->ai_addr;
}

std::string describe_interfaces(const std::vector<Interface>& all) {
  std::vector<std::string> parts;
  parts.reserve(all.size());
  for (const auto& [name, ip] : all) parts.push_back(fmt::format("{} ({})", ip, name));
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

HostAndPort split_address(const std::string& text) {
  static const std::regex form(R"(([\w.*-]{1,253})(?::(\d{1,5}))?)");
  std::smatch parts;
  if (text.size() > 300 || !std::regex_match(text, parts, form) ||
      (parts[2].matched && std::stoi(parts[2]) > UINT16_MAX)) {
    throw UserError("expected HOST:PORT, with an IPv4 host, not '{:.60}'", text);
  }
  return {parts[1], parts[2].matched ? std::stoi(parts[2]) : 0};
}

std::string own_ip(const std::string& host) {
  std::vector<Interface> all = interfaces();
  if (host == "auto" || host == "0.0.0.0" || host == "*") {
    std::erase_if(all, [](const Interface& each) { return is_loopback(each.ip); });
    if (all.size() == 1) return all.front().ip;
    throw UserError(
        "name the address at which other hosts reach this one. Besides loopback it has: {}",
        describe_interfaces(all));
  }
  for (const Interface& each : all) {
    if (each.name == host) return each.ip;
  }
  const std::optional<sockaddr> address = resolve(host);
  std::string ip = address ? dotted(*address) : "";
  if (is_loopback(ip) && host != ip && host != "localhost") {
    throw UserError("here '{}' means {}, which no other host reaches. This machine has: {}", host,
                    ip, describe_interfaces(all));
  }
  if (is_loopback(ip) || std::ranges::count(all, ip, &Interface::ip) > 0) return ip;
  throw UserError("'{}' is no address or interface of this machine, which has: {}", host,
                  describe_interfaces(all));
}

std::string own_ip_towards(const std::string& host) {
  const std::optional<sockaddr> theirs = resolve(host);
  if (!theirs) throw std::runtime_error(fmt::format("there is no host '{}'", host));
  // Connecting a datagram socket picks a route without sending anything.
  const File probe = File::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "a socket");
  sockaddr ours{};
  socklen_t size = sizeof ours;
  if (::connect(probe.descriptor(), &*theirs, size) != 0 ||
      ::getsockname(probe.descriptor(), &ours, &size) != 0) {
    throw_errno("find a route to " + host);
  }
  return dotted(ours);
}

void check_port_is_free(const std::string& ip, int port) {
  const File probe = File::adopt(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  // ZeroMQ sets SO_REUSEADDR too, so the last launch's closed connections do not count as a use of
  // the port.
  const int yes = 1;
  ::setsockopt(probe.descriptor(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  sockaddr address = resolve(ip).value_or(sockaddr());
  reinterpret_cast<sockaddr_in&>(address).sin_port = htons(port);
  if (::bind(probe.descriptor(), &address, sizeof address) == 0) return;
  throw UserError("cannot listen on port {} of {}: {}", port, ip, std::strerror(errno));
}

std::string interface_of(const std::string& ip) {
  for (const Interface& each : interfaces()) {
    if (each.ip == ip) return each.name;
  }
  return "lo";
}

}  // namespace sluice
