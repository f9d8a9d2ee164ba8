#include "actors/protocol/lease.h"

namespace sluice {

std::string_view name_of(LeaseState state) {
  return enum_name(state, {"scheduled", "queued", "running", "in the agent", "done"});
}

std::string_view name_of(RefusalReason reason) {
  return enum_name(
      reason, {"no server has the weights yet", "newer weights are needed (train.max_staleness)",
               "the limit on groups in flight is reached", "the last step has all its groups"});
}

}  // namespace sluice
