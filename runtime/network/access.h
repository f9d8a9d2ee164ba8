#pragma once

#include <string>

#include "runtime/fields.h"

namespace sluice {

// How a host takes part in a trial's network. The default reaches this machine alone.
struct Access {
  std::string ip{};  // That its sockets listen on. If empty they are local ones.
  std::string key_file{};
  WIRE_FIELDS(ip, key_file);
};

}  // namespace sluice
