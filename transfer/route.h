#pragma once

#include <string>

#include "runtime/base/clock.h"
#include "runtime/network/access.h"
#include "transfer/transport.h"

namespace sluice {

// Describes how weights travel between the learner and the generation servers, as one end sees it.
struct Route {
  Transport transport = Transport::kSharedMemory;
  Duration deadline = std::chrono::minutes(1);
  std::string host{};
  Access access{};
};

}  // namespace sluice
