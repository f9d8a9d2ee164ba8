#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/wire/fields.h"

namespace sluice {

// Where each of a trial's actors is.
struct Routes {
  std::int64_t revision = 0;
  std::map<std::string, std::vector<std::string>>
      actors{};                    // By the address of their host's relay.
  std::set<std::string> urgent{};  // Those that get heartbeats, and never bulk data.
  WIRE_FIELDS(revision, actors, urgent);
};

}  // namespace sluice
