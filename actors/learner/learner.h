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

// Rank 0. It keeps finished groups until the manager puts them in a batch, and then shares them out
// among the ranks, which learn from each at once. It trains on while a checkpoint is written,
// unless the next one falls due meanwhile.
class Learner {
 public:
  static constexpr ActorTraits kTraits{
      .recovers = true, .compute_lane = true, .background_lane = true, .transfer_lane = true};
  using Inbox =
      std::variant<Restore, GroupReady, Revoke, Train, Committed, StopTraining, ShardLoaded,
                   ReadyToUpdate, ShardWritten, Listening, MissedRound, Lost>;

  struct Settings {
    int micro_batch_tokens = 0;
    CheckpointOptions checkpoint{};
    Step last_step{};
    int ranks = 1;
    Duration broadcast_deadline{};
    // If set, a batch is dealt into this many by groups, once it is whole.
    std::optional<int> minibatches{};
    std::optional<int> steps_between_evaluations{};  // If those steps are checkpointed.

    static Settings of(const Config& config);
  };

  explicit Learner(const Settings& settings);

  void on(const ActorId& from, const Restore& restore, Instant now, Outbox& out);
  void on(const ActorId& from, const GroupReady& ready, Instant now, Outbox& out);
  void on(const ActorId& from, const Revoke& revoke, Instant now, Outbox& out);
  void on(const ActorId& from, const Train& train, Instant now, Outbox& out);
  void on(const ActorId& from, const Committed& committed, Instant now, Outbox& out);
  void on(const ActorId& from, const StopTraining& stop, Instant now, Outbox& out);
  void on(const ActorId& from, const ShardLoaded& loaded, Instant now, Outbox& out);
  void on(const ActorId& from, const ReadyToUpdate& ready, Instant now, Outbox& out);
  void on(const ActorId& from, const ShardWritten& written, Instant now, Outbox& out);
  void on(const ActorId& from, const Listening& report, Instant now, Outbox& out);
  void on(const ActorId& from, const MissedRound& missed, Instant now, Outbox& out);
  void on(const ActorId& from, const Lost& lost, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  void recover(Outbox& out);

  [[nodiscard]] std::optional<LearnerJob> next_job();
  void finished(const Loaded& loaded, Instant now, Outbox& out);
  void finished(const Accumulated& accumulated, Instant now, Outbox& out);
  void finished(Updated updated, Instant now, Outbox& out);
  void finished(const SnapshotTaken& taken, Instant now, Outbox& out);

  [[nodiscard]] std::optional<std::variant<WriteJob>> next_background_job();
  void finished(const Written& written, Instant now, Outbox& out);

  [[nodiscard]] std::optional<PublisherJob> next_transfer_job() { return broadcaster_.next_job(); }
  void finished(const ProcessGroupCreated& founded, Instant now, Outbox& out);
  void finished(const Sent& sent, Instant now, Outbox& out);

 private:
  void tell_other_ranks(const Message& order, Outbox& out) const;
  [[nodiscard]] std::set<int> ranks_from(int first) const;
  [[nodiscard]] std::optional<Wait> wait() const;
  void rank_loaded(int rank, const std::string& damage, Instant now, Outbox& out);
  void shard_written(const RunningChecksums& so_far, Outbox& out);
  void share_out(std::vector<Group> groups, int minibatch, Outbox& out);
  void share_out_minibatches(int count, Outbox& out);
  void say_if_caught_up(Outbox& out) const;
  [[nodiscard]] bool rest_goes_with_update() const;
  void update_if_ready(Outbox& out);
  PublishedWeights publish(const Offer& offer, Instant now, Outbox& out);
  void come_to_rest(Outbox& out);

  Settings settings_;
  Broadcaster broadcaster_;
  std::optional<LearnerJob> order_;  // A load or an update that has yet to start.
  Loaded loaded_;                    // Rank 0's, with any rank's damage.
  std::set<int> ranks_loading_;
  std::stop_source stop_;
  std::stop_source give_up_;

  Step trained_;
  std::map<LeaseId, GroupReady> stored_;
  std::vector<GroupReady> batch_;
  std::vector<std::int64_t> tokens_shared_;    // Of batch_, by rank.
  std::vector<std::vector<int>> minibatches_;  // By rank: of each group that it was given.
  PackQueue queue_;                            // Rank 0's share.
  std::set<int> ranks_not_ready_;              // Of the followers, once the batch is complete.
  bool batch_complete_ = false;
  bool accumulating_ = false;
  bool updating_ = false;
  bool stopping_ = false;

  Step snapshot_of_;               // The newest step that is checkpointed, or is being.
  bool snapshot_due_ = false;      // Of trained_, which no update may then change.
  std::optional<WriteJob> write_;  // That has yet to start.
  int shards_written_ = 0;
  bool saving_ = false;  // From a snapshot until its commit.
  Instant saved_at_;
  Instant last_work_;
  Duration held_up_{};
};

}  // namespace sluice
