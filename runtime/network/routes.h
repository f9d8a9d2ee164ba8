#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/wire/fields.h"

namespace sluice {

// The routing table that tells each host's relay, its gateway for messages, where every actor of a
// trial runs.
struct Routes {
  std::int64_t revision = 0;
  // The actors' names, by the address of their host's relay.
  std::map<std::string, std::vector<std::string>> actors{};
  std::set<std::string> urgent{};  // The actors that receive heartbeats, and never bulk data.
  WIRE_FIELDS(revision, actors, urgent);
};

}  // namespace sluice
