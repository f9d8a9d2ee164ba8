#pragma once

#include <optional>

#include "actors/config/config.h"
#include "actors/manager/ledger.h"

// The gate: the rules that bound staleness without dropping a rollout. A lease is the grant of one
// prompt to a rollout actor, and yields one group of samples. Staleness is the number of versions
// by which the sampling weights lag behind the weights being trained.
//
// `forming` is the step whose batch is being formed, and `served` is the newest version of the
// weights that is being served.
namespace sluice {

// Returns what prevents one more lease from being granted, if anything does. With fixed versions,
// sampling goes past the last step, so that a higher train.steps can go on as if it had been set
// from the start.
std::optional<RefusalReason> reason_to_refuse(const GateOptions& gate, const Ledger& ledger,
                                              Step forming, PolicyVersion served,
                                              bool samples_past_the_end = false);

// Returns whether a lease for this held-out prompt may be granted.
bool has_room_to_evaluate(const Config& config, const Ledger& ledger, const Attempt& attempt);

// Returns the last step that may train on the group of a lease that is granted now.
Step due_step(const GateOptions& gate, PolicyVersion served);

// Returns the finished lease that is due earliest, as the next group for the batch. Returns nothing
// if taking that group would leave an unfinished lease no place in a batch by its due step.
std::optional<LeaseId> next_for_batch(const GateOptions& gate, const Ledger& ledger, Step forming);

// Returns the next group for a batch that takes the prompts in the order of their drawing.
std::optional<LeaseId> next_in_order(const GateOptions& gate, const Ledger& ledger);

// With fixed versions, returns whether every group that the served version has to sample is done.
bool has_sampled_ahead(const GateOptions& gate, const Ledger& ledger);

}  // namespace sluice
