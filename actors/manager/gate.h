#pragma once

#include <optional>

#include "actors/config/config.h"
#include "actors/manager/ledger.h"

// The rules that bound staleness without dropping a rollout. `forming` is the step whose batch is
// being formed, and `served` the newest version being served.
namespace sluice {

// What keeps one more lease from being granted, if anything.
std::optional<Obstacle> obstacle_to_lease(const GateOptions& gate, const Ledger& ledger,
                                          Step forming, PolicyVersion served);

// Whether a lease for this held-out prompt may be granted.
bool has_room_to_evaluate(const Config& config, const Ledger& ledger, const Attempt& attempt);

// The last step that may train a lease granted now.
Step due_step(const GateOptions& gate, PolicyVersion served);

// The next group for the batch: the earliest due of those that are done, unless taking it would
// leave no room in time for one that is not.
std::optional<LeaseId> next_for_batch(const GateOptions& gate, const Ledger& ledger, Step forming);

}  // namespace sluice
