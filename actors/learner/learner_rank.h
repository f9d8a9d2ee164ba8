#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <stop_token>
#include <variant>

#include "actors/learner/pack_queue.h"
#include "actors/protocol/protocol.h"
#include "learner/jobs.h"

namespace sluice {

// A data-parallel learner rank above 0. It carries out rank 0's orders in the order of their
// arrival, and makes no decisions of its own.
class LearnerRank {
 public:
  static constexpr ActorTraits kTraits{
      .recovers = true, .compute_lane = true, .background_lane = true};
  using Inbox = std::variant<Restore, AssignGroup, BatchEnds, Update, GatherWeights, TakeSnapshot,
                             WriteShard>;

  // The arguments are those of PackQueue.
  LearnerRank(int micro_batch_tokens, bool fixes_packs)
      : micro_batch_tokens_(micro_batch_tokens),
        fixes_packs_(fixes_packs),
        queue_(micro_batch_tokens, fixes_packs) {}

  void on(const ActorId& from, const Restore& restore, Instant now, Outbox& out);
  void on(const ActorId& from, const AssignGroup& share, Instant now, Outbox& out);
  void on(const ActorId& from, const BatchEnds& end, Instant now, Outbox& out);
  void on(const ActorId& from, const Update& update, Instant now, Outbox& out);
  void on(const ActorId& from, const GatherWeights& gather, Instant now, Outbox& out);
  void on(const ActorId& from, const TakeSnapshot& order, Instant now, Outbox& out);
  void on(const ActorId& from, const WriteShard& write, Instant now, Outbox& out);
  static void tick(Instant /*now*/, Outbox& /*out*/) {}
  // Cancels the update and forgets all state, for a return to a checkpoint.
  void recover(Outbox& out);

  [[nodiscard]] std::optional<RankJob> next_job();
  static void finished(const Loaded& loaded, Instant now, Outbox& out);
  void finished(const Accumulated& accumulated, Instant now, Outbox& out);
  static void finished(const Updated& /*updated*/, Instant /*now*/, Outbox& /*out*/) {}
  static void finished(const Gathered& /*gathered*/, Instant /*now*/, Outbox& /*out*/) {}
  void finished(const SnapshotTaken& taken, Instant now, Outbox& out);

  [[nodiscard]] std::optional<std::variant<WriteJob>> next_background_job();
  static void finished(const Written& written, Instant now, Outbox& out);

 private:
  void say_if_ready(Outbox& out);

  int micro_batch_tokens_;
  bool fixes_packs_;
  PackQueue queue_;
  std::deque<RankJob> orders_;
  bool batch_ended_ = false;  // This is true from BatchEnds until rank 0 orders the update.
  bool said_ready_ = false;
  std::stop_source stop_;
  SnapshotTaken unwritten_{nullptr, 0};  // The snapshot, and how many of its parts are left.
  std::optional<WriteJob> write_;        // A checkpoint write that waits for its snapshot.
};

}  // namespace sluice
