#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/number.h"

namespace sluice {

// A lease is the manager's grant to one rollout actor to roll out one prompt once, which yields a
// group of samples. The manager never reuses an id between two returns to a checkpoint.
using LeaseId = Number<struct LeaseKind>;

// The stages of a lease, in order. A prompt whose lease has expired has no state until it is leased
// again.
enum class LeaseState : std::uint8_t {
  kScheduled,  // The lease is granted, and a generation server is chosen.
  kQueued,     // The request is in that server's queue.
  kRunning,    // The group is being generated or scored.
  kInAgent,    // An agent's episodes are running, and none of their calls is at a server.
  kDone,       // The learner has the group.
};

// The reason why no lease can be granted now.
enum class RefusalReason : std::uint8_t {
  kNoWeights,  // A server lacks the starting version, or none is left.
  kStaleness,  // Another group could not be trained in time.
  kCapacity,   // The number of groups in flight is at its limit.
  kEnough,     // The trial's last step has its groups.
};

std::string_view name_of(LeaseState state);
std::string_view name_of(RefusalReason reason);

}  // namespace sluice
