#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/network/communicator.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"
#include "trial/snapshot.h"

// Between the learner, which is rank 0, and the other ranks. They get Restore from it too.
namespace sluice {

struct ShardLoaded {
  static constexpr MessageType kType{"shard_loaded"};
  std::string damage;  // If it could not be.
  WIRE_FIELDS(damage);
};

struct Share {
  static constexpr MessageType kType{.name = "share", .has_arrays = true, .is_checked = true};
  Group group;
  WIRE_FIELDS(group);
  static void visit_arrays(auto& self, auto visit) { visit_arrays_of(self.group, visit); }
  [[nodiscard]] bool well_formed() const { return is_well_formed(group); }
};
// A rank answers once it has one pack left at most. So none waits long in an exchange of gradients.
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
  std::vector<int> minibatches{};  // Of each group that the rank was given, in that order.
  WIRE_FIELDS(step, group_rank, minibatches);
  [[nodiscard]] bool well_formed() const { return group_rank.well_formed(); }
};

struct TakeSnapshot {
  static constexpr MessageType kType{"take_snapshot"};
  WIRE_FIELDS();
};
// The ranks append their shards to the same files in turn, so a checkpoint is the same for any
// count.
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
