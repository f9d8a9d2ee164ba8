#include "actors/learner/learner_rank.h"

#include <utility>

#include "actors/protocol/names.h"

namespace sluice {

void LearnerRank::on(const ActorId& /*from*/, const Restore& restore, Instant /*now*/,
                     Outbox& /*out*/) {
  orders_.emplace_back(LoadJob{restore.step});
}

void LearnerRank::on(const ActorId& /*from*/, const AssignGroup& share, Instant /*now*/,
                     Outbox& /*out*/) {
  queue_.add(share.group);
}

void LearnerRank::on(const ActorId& /*from*/, const BatchEnds& /*end*/, Instant /*now*/,
                     Outbox& out) {
  batch_ended_ = true;
  say_if_ready(out);
}

void LearnerRank::on(const ActorId& /*from*/, const Update& update, Instant /*now*/,
                     Outbox& /*out*/) {
  orders_.emplace_back(UpdateJob{update.step, queue_.take_pack(), update.group_rank,
                                 stop_.get_token(), update.minibatches});
  batch_ended_ = said_ready_ = false;
}

void LearnerRank::on(const ActorId& /*from*/, const GatherWeights& gather, Instant /*now*/,
                     Outbox& /*out*/) {
  orders_.emplace_back(GatherJob{gather.group_rank, stop_.get_token()});
}

void LearnerRank::on(const ActorId& /*from*/, const TakeSnapshot& /*order*/, Instant /*now*/,
                     Outbox& /*out*/) {
  orders_.emplace_back(SnapshotJob{});
}

void LearnerRank::on(const ActorId& /*from*/, const WriteShard& write, Instant /*now*/,
                     Outbox& out) {
  write_ = {nullptr, out.recovery(), write.so_far};
}

void LearnerRank::recover(Outbox& /*out*/) {
  stop_.request_stop();
  *this = LearnerRank(micro_batch_tokens_, fixes_packs_);
}

std::optional<RankJob> LearnerRank::next_job() {
  if (!orders_.empty()) {
    RankJob job = std::move(orders_.front());
    orders_.pop_front();
    return job;
  }
  if (!queue_.has_pack(batch_ended_) || (batch_ended_ && queue_.is_one_pack_at_most()))
    return std::nullopt;
  return AccumulateJob{queue_.take_pack()};
}

void LearnerRank::finished(const Loaded& loaded, Instant /*now*/, Outbox& out) {
  out.send(kLearner, ShardLoaded{loaded.damage});
}

void LearnerRank::finished(const Accumulated& /*accumulated*/, Instant /*now*/, Outbox& out) {
  say_if_ready(out);
}

void LearnerRank::finished(const SnapshotTaken& taken, Instant /*now*/, Outbox& /*out*/) {
  unwritten_ = taken;
}

std::optional<std::variant<WriteJob>> LearnerRank::next_background_job() {
  if (!write_ || !unwritten_.snapshot) return std::nullopt;
  write_->snapshot = unwritten_.snapshot;
  if (--unwritten_.parts == 0) unwritten_.snapshot.reset();
  return std::exchange(write_, std::nullopt);
}

void LearnerRank::finished(const Written& written, Instant /*now*/, Outbox& out) {
  if (!written.error.empty()) return out.send(kSupervisor, CannotWrite{written.error});
  out.send(kLearner, ShardWritten{written.so_far});
}

void LearnerRank::say_if_ready(Outbox& out) {
  if (!batch_ended_ || !queue_.is_one_pack_at_most() || std::exchange(said_ready_, true)) return;
  out.send(kLearner, ReadyToUpdate{});
}

}  // namespace sluice
