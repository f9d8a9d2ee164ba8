#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "actors/config/config.h"
#include "actors/learner/broadcaster.h"
#include "actors/learner/pack_queue.h"
#include "actors/protocol/protocol.h"
#include "learner/jobs.h"
#include "trial/options.h"

namespace sluice {

// Learner rank 0, which directs the other data-parallel ranks and publishes each new version of the
// weights. It stores finished groups (the samples of one prompt) until the manager puts them in a
// batch. It then distributes the groups among the ranks, which start accumulating gradients at
// once. Training continues while a checkpoint is written, unless the next checkpoint falls due
// meanwhile, or the state is too large to be copied before an update.
class Learner {
 public:
  static constexpr ActorTraits kTraits{
      .recovers = true, .compute_lane = true, .background_lane = true, .transfer_lane = true};
  using Inbox = std::variant<Restore, GroupReady, Revoke, Train, Committed, StopTraining,
                             ShardLoaded, ReadyToUpdate, ShardWritten, BroadcastReady, MissedRound,
                             Suspended, Lost, AllowUpdate>;

  struct Settings {
    int micro_batch_tokens = 0;
    CheckpointOptions checkpoint{};
    Step last_step{};
    int ranks = 1;
    Duration broadcast_deadline{};
    // If this is set, the learner waits for the whole batch, and then splits its groups into this
    // many minibatches.
    std::optional<int> minibatches{};
    // This is set only if the evaluated steps must also be checkpointed.
    std::optional<int> steps_between_evaluations{};

    bool is_sharded = false;
    bool takes_turns = false;
    // Whether an update waits until the checkpoint is written, instead of copying what is left.
    bool waits_for_checkpoint = false;
    bool skips_zero_advantages = false;
    bool keeps_order = false;  // These two are as in Config.
    bool has_fixed_versions = false;
    Objective objective{};

    static Settings of(const Config& config, bool waits_for_checkpoint);
  };

  explicit Learner(const Settings& settings);

  void on(const ActorId& from, const Restore& restore, Instant now, Outbox& out);
  void on(const ActorId& from, const GroupReady& ready, Instant now, Outbox& out);
  void on(const ActorId& from, const Revoke& revoke, Instant now, Outbox& out);
  void on(const ActorId& from, const Train& train, Instant now, Outbox& out);
  void on(const ActorId& from, const AllowUpdate& allow, Instant now, Outbox& out);
  void on(const ActorId& from, const Committed& committed, Instant now, Outbox& out);
  void on(const ActorId& from, const StopTraining& stop, Instant now, Outbox& out);
  void on(const ActorId& from, const ShardLoaded& loaded, Instant now, Outbox& out);
  void on(const ActorId& from, const ReadyToUpdate& ready, Instant now, Outbox& out);
  void on(const ActorId& from, const ShardWritten& written, Instant now, Outbox& out);
  void on(const ActorId& from, const BroadcastReady& report, Instant now, Outbox& out);
  void on(const ActorId& from, const MissedRound& missed, Instant now, Outbox& out);
  void on(const ActorId& from, const Suspended& suspended, Instant now, Outbox& out);
  void on(const ActorId& from, const Lost& lost, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  // Cancels all jobs and forgets all state, for a return to a checkpoint.
  void recover(Outbox& out);

  [[nodiscard]] std::optional<LearnerJob> next_job();
  void finished(const Loaded& loaded, Instant now, Outbox& out);
  void finished(const Accumulated& accumulated, Instant now, Outbox& out);
  void finished(Updated updated, Instant now, Outbox& out);
  void finished(const SnapshotTaken& taken, Instant now, Outbox& out);

  [[nodiscard]] std::optional<std::variant<WriteJob>> next_background_job();
  void finished(const Written& written, Instant now, Outbox& out);

  [[nodiscard]] std::optional<PublisherJob> next_transfer_job() { return broadcaster_.next_job(); }
  void finished(const ProcessGroupCreated& created, Instant now, Outbox& out);
  void finished(const Sent& sent, Instant now, Outbox& out);

 private:
  void tell_other_ranks(const Message& order, Outbox& out) const;
  [[nodiscard]] std::set<int> ranks_from(int first) const;
  [[nodiscard]] std::optional<Wait> wait() const;
  void rank_loaded(int rank, const std::string& damage, Instant now, Outbox& out);
  void part_written(const RunningChecksums& so_far, Instant now, Outbox& out);
  [[nodiscard]] bool is_writing() const {
    return parts_written_ < snapshot_.parts * settings_.ranks;
  }
  void assign_to_ranks(std::vector<Group> groups, int minibatch, Outbox& out);
  void skip_zero_advantages(const Train& train);
  void share_out_minibatches(int count, Outbox& out);
  void say_if_caught_up(Outbox& out) const;
  [[nodiscard]] bool can_order_update() const;
  void update_if_ready(Instant now, Outbox& out);
  void advance_broadcast(Instant now, Outbox& out);
  PublishedWeights publish(const Offer& offer, Instant now, Outbox& out);
  void become_idle(Instant now, Outbox& out);

  Settings settings_;
  Broadcaster broadcaster_;
  std::optional<LearnerJob> order_;  // A load or an update that has yet to start.
  Loaded loaded_;  // Rank 0's load result, with the damage that any rank reported.
  std::set<int> ranks_loading_;
  std::stop_source stop_;
  std::stop_source give_up_;

  // The last step that has been trained.
  Step trained_;
  std::map<LeaseId, GroupReady> stored_;
  std::vector<GroupReady> batch_;
  // With fixed versions, these are the groups of later steps as of the update that is allowed, and
  // as of step trained_. A checkpoint stores the latter.
  std::optional<std::vector<GroupReady>> ahead_of_update_;
  std::vector<GroupReady> ahead_;
  // The number of the batch's tokens that each rank has been given.
  std::vector<std::int64_t> tokens_shared_;
  // For each rank, the minibatch of each group that the rank was given.
  std::vector<std::vector<int>> minibatches_;
  PackQueue queue_;  // The groups that rank 0 has yet to train on.
  // The other ranks that have yet to send ReadyToUpdate for a complete batch.
  std::set<int> ranks_not_ready_;
  bool batch_complete_ = false;
  bool accumulating_ = false;
  bool updating_ = false;
  bool stopping_ = false;

  Step snapshot_of_;  // The newest step whose checkpoint is written or is being written.
  // Whether step trained_ needs a snapshot. No update may run until the snapshot is taken.
  bool snapshot_due_ = false;
  std::optional<WriteJob> write_;  // The checkpoint write that has yet to start.
  SnapshotTaken snapshot_{nullptr, 0};
  int parts_written_ = 0;  // This counts the parts of all ranks, which write one each in turn.
  bool saving_ = false;    // This is true from a snapshot until its checkpoint is committed.
  Instant saved_at_;
  Instant last_work_;
  Duration held_up_{};
  std::optional<Instant> waiting_for_disk_since_;
};

}  // namespace sluice
