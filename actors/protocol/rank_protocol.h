#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/network/communicator.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"
#include "trial/snapshot.h"

// The messages between learner rank 0 and the other data-parallel ranks. Rank 0 also forwards
// Restore to those ranks. A shard is one rank's share of the parameters.
namespace sluice {

struct ShardLoaded {
  static constexpr MessageType kType{"shard_loaded"};
  std::string damage;  // The reason why the shard could not be loaded, or empty on success.
  WIRE_FIELDS(damage);
};

// Gives a rank one group (the samples of one prompt) to train on.
struct AssignGroup {
  static constexpr MessageType kType{
      .name = "assign_group", .has_arrays = true, .is_checked = true};
  Group group;
  WIRE_FIELDS(group);
  static void visit_arrays(auto& self, auto visit) { visit_arrays_of(self.group, visit); }
  [[nodiscard]] bool well_formed() const { return is_well_formed(group); }
};
// Tells a rank that no more groups will come for this step. The rank answers ReadyToUpdate once it
// has at most one pack (the groups of one micro-batch) left, so that no rank waits long in the
// gradient sync.
struct BatchEnds {
  static constexpr MessageType kType{"batch_ends"};
  WIRE_FIELDS();
};
struct ReadyToUpdate {
  static constexpr MessageType kType{"ready_to_update"};
  WIRE_FIELDS();
};
struct Update {
  static constexpr MessageType kType{.name = "update", .is_checked = true};
  Step step;
  GroupRank group_rank;
  // The minibatch of each group that the rank was given, in the order of the Share messages.
  std::vector<int> minibatches{};
  WIRE_FIELDS(step, group_rank, minibatches);
  [[nodiscard]] bool well_formed() const { return group_rank.well_formed(); }
};

// Tells a rank with sharded weights to take part in gathering them for a broadcast.
struct GatherWeights {
  static constexpr MessageType kType{.name = "gather_weights", .is_checked = true};
  GroupRank group_rank;
  WIRE_FIELDS(group_rank);
  [[nodiscard]] bool well_formed() const { return group_rank.well_formed(); }
};

struct TakeSnapshot {
  static constexpr MessageType kType{"take_snapshot"};
  WIRE_FIELDS();
};
// Tells a rank to write the next part of its shard. The ranks append their parts to the same files
// in turn, so a checkpoint's files do not depend on the number of ranks.
struct WriteShard {
  static constexpr MessageType kType{.name = "write_shard", .is_checked = true};
  RunningChecksums so_far;
  WIRE_FIELDS(so_far);
  [[nodiscard]] bool well_formed() const { return is_well_formed(so_far); }
};
struct ShardWritten {
  static constexpr MessageType kType{.name = "shard_written", .is_checked = true};
  RunningChecksums so_far;
  WIRE_FIELDS(so_far);
  [[nodiscard]] bool well_formed() const { return is_well_formed(so_far); }
};

}  // namespace sluice
