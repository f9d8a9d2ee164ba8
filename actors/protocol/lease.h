#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/number.h"

namespace sluice {

// The right to roll out one prompt once. Ids are never used again.
using LeaseId = Number<struct LeaseKind>;

// Before these, a prompt whose lease has expired is waiting for its next one.
enum class LeaseState : std::uint8_t {
  kScheduled,  // Granted, with a server.
  kQueued,     // At that server.
  kRunning,    // Being generated or scored.
  kDone,       // The learner has the group.
};

// Why no lease can be granted now.
enum class Obstacle : std::uint8_t {
  kNoWeights,  // A server lacks the starting version, or none is left.
  kStaleness,  // Another group could not be trained in time.
  kCapacity,   // As many groups are in flight as may be.
  kEnough,     // The trial's last step has its groups.
};

std::string_view name_of(LeaseState state);
std::string_view name_of(Obstacle obstacle);

}  // namespace sluice
