#pragma once

#include <string>

#include "runtime/base/clock.h"
#include "runtime/network/access.h"
#include "transfer/transport.h"

namespace sluice {

// One end's view of the way that weights take.
struct Route {
  Transport transport = Transport::kSharedMemory;
  Duration deadline = std::chrono::minutes(1);
  std::string host{};
  Access access{};
};

}  // namespace sluice
