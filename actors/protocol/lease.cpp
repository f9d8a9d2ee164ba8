#include "actors/protocol/lease.h"

namespace sluice {

std::string_view name_of(LeaseState state) {
  return enum_name(state, {"scheduled", "queued", "running", "done"});
}

std::string_view name_of(Obstacle obstacle) {
  return enum_name(obstacle, {"no weights", "staleness", "capacity", "enough groups"});
}

}  // namespace sluice
