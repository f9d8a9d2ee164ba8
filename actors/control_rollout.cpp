#include "actors/control_rollout.h"

#include "actors/names.h"

namespace sluice {

void ControlRollout::on(const ActorId& /*from*/, const LoadWeights& load, Instant /*now*/, Outbox& /*out*/) {
  fetch_ = {load.weights, stop_.get_token()};
}

void ControlRollout::finished(const Staged& staged, Instant /*now*/, Outbox& out) {
  if (!staged.weights) return;
  const bool is_first = !std::exchange(weights_, staged.weights);
  out.send(kManager, serving());
  if (is_first) out.send(kManager, AskLeases{1});
}

void ControlRollout::on(const ActorId& /*from*/, const Grant& grant, Instant /*now*/, Outbox& /*out*/) {
  grant_ = grant;
}

void ControlRollout::on(const ActorId& /*from*/, const Revoke& revoke, Instant /*now*/, Outbox& out) {
  if (!grant_ || grant_->lease != revoke.lease) return;
  grant_.reset();
  out.send(kManager, AskLeases{1});
}

std::optional<std::variant<PlayJob>> ControlRollout::next_job() {
  if (!grant_ || !weights_ || weights_->version < grant_->version) return std::nullopt;
  playing_ = grant_->lease;
  return PlayJob{grant_->prompt, *weights_};
}

void ControlRollout::finished(const Played& played, Instant /*now*/, Outbox& out) {
  if (!grant_ || grant_->lease != playing_) return;
  if (grant_->prompt.held_out) {
    const Episode& episode = played.segment.episodes.front();
    out.send(kManager, Graded{grant_->lease, {played.segment.version, played.segment.version}, {episode.reward},
                              {{"episode_length", static_cast<double>(episode.steps)}}});
  } else {
    out.send(kLearner, GroupReady{grant_->lease, grant_->prompt, {.segment = played.segment}, {}, {}});
  }
  grant_.reset();
  out.send(kManager, AskLeases{1});
}

// Its environments have a deadline for each step, so a living actor ends each lease.
void ControlRollout::tick(Instant /*now*/, Outbox& out) {
  out.send(kSupervisor, WorkerReport{.ready = true});
  out.send(kManager, serving());
  if (grant_) out.send(kManager, Holding{{{grant_->lease, LeaseState::kRunning, INT64_MAX}}});
}

void ControlRollout::recover(Outbox& out) {
  stop_.request_stop();
  *this = {};
  out.send(kManager, serving());
}

Serving ControlRollout::serving() const {
  return {weights_ ? std::optional(weights_->version) : std::nullopt};
}

}  // namespace sluice
