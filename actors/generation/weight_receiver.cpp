#include "actors/generation/weight_receiver.h"

#include <utility>

#include "actors/protocol/names.h"

namespace sluice {

void WeightReceiver::offered(const PublishedWeights& weights) {
  if (broadcast_ || weights.version <= newest_offered_) return;
  newest_offered_ = weights.version;
  job_ = FetchJob{weights, stop_.get_token()};
}

void WeightReceiver::invited(const BroadcastBegin& broadcast) {
  if (broadcast.start != start_) return;
  if (std::exchange(process_group_, broadcast.group_rank.process_group) !=
      broadcast.group_rank.process_group) {
    cancel();
    stop_ = {};
  }
  round_invited_ = broadcast.round;
  job_ = ReceiveJob{broadcast.group_rank, stop_.get_token(), broadcast.version};
}

void WeightReceiver::cancel() {
  stop_.request_stop();
  leaving_ = receiving_;
  job_.reset();
}

void WeightReceiver::report(Outbox& out) const {
  // A cancelled receive may be stuck, so the server stays out of the next process group until that
  // receive ends.
  if (!broadcast_ || leaving_) return;
  out.send(kLearner, BroadcastReady{round_done_});
}

void WeightReceiver::drop_weights() {
  unconfirmed_.reset();
  staged_.reset();
  swapped_in_.reset();
}

std::optional<SubscriberJob> WeightReceiver::next_job(bool is_decoding) {
  if (!job_ || swapping_ || (overwrites_ && is_decoding)) return std::nullopt;
  if (overwrites_) swapped_in_.reset();
  unconfirmed_.reset();
  staged_.reset();
  round_begun_ = round_invited_;
  receiving_ = true;
  return std::exchange(job_, std::nullopt);
}

void WeightReceiver::finished(const Staged& staged, Outbox& out) {
  receiving_ = leaving_ = false;
  if (!staged.error.empty()) out.send(kLearner, MissedRound{round_begun_, staged.error});
  if (!staged.weights) return;
  if (!broadcast_) return stage(*staged.weights);
  unconfirmed_ = staged.weights;
  round_done_ = round_begun_;
  report(out);
}

void WeightReceiver::confirmed(const BroadcastCommit& commit) {
  if (!unconfirmed_ || commit.round != round_done_) return;
  stage(*unconfirmed_);
  unconfirmed_.reset();
}

void WeightReceiver::stage(const StagedWeights& weights) {
  // A round that was meant for a newly joined server may repeat a version that is swapped in
  // already.
  if (weights.version > swapped_in_) staged_ = weights;
}

std::optional<StagedWeights> WeightReceiver::begin_swap() {
  if (!staged_) return std::nullopt;
  swapped_in_ = staged_->version;
  swapping_ = true;
  return std::exchange(staged_, std::nullopt);
}

}  // namespace sluice
