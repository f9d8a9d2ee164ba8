#pragma once

#include <string>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/network/communicator.h"
#include "runtime/wire/fields.h"
#include "trial/snapshot.h"

// Between the learner, which is rank 0, and the other ranks. They get Restore from it too.
namespace sluice {

struct ShardLoaded {
  static constexpr auto kType = "shard_loaded";
  std::string damage;  // If it could not be.
  WIRE_FIELDS(damage);
};

struct Share {
  static constexpr auto kType = "share";
  static constexpr int kOptionalArrays = 1;
  Group group;
  WIRE_FIELDS(group);
  static auto arrays(auto& self) { return Group::arrays(self.group); }
  [[nodiscard]] bool well_formed() const { return group.well_formed(); }
};
// A rank answers once it has one pack left at most. So none waits long in an exchange of gradients.
struct BatchEnds {
  static constexpr auto kType = "batch_ends";
  WIRE_FIELDS();
};
struct ReadyToUpdate {
  static constexpr auto kType = "ready_to_update";
  WIRE_FIELDS();
};
struct Update {
  static constexpr auto kType = "update";
  Step step;
  GroupRank group_rank;
  std::vector<int> minibatches{};  // Of each group that the rank was given, in that order.
  WIRE_FIELDS(step, group_rank, minibatches);
  [[nodiscard]] bool well_formed() const { return group_rank.well_formed(); }
};

struct TakeSnapshot {
  static constexpr auto kType = "take_snapshot";
  WIRE_FIELDS();
};
// The ranks append their shards to the same files in turn, so a checkpoint is the same for any
// count.
struct WriteShard {
  static constexpr auto kType = "write_shard";
  RunningChecksums so_far;
  WIRE_FIELDS(so_far);
  [[nodiscard]] bool well_formed() const { return is_well_formed(so_far); }
};
struct ShardWritten {
  static constexpr auto kType = "shard_written";
  RunningChecksums so_far;
  WIRE_FIELDS(so_far);
  [[nodiscard]] bool well_formed() const { return is_well_formed(so_far); }
};

}  // namespace sluice
