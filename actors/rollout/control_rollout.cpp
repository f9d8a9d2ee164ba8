#include "actors/rollout/control_rollout.h"

#include "actors/protocol/names.h"

namespace sluice {

void ControlRollout::on(const ActorId& /*from*/, const LoadWeights& load, Instant /*now*/,
                        Outbox& /*out*/) {
  fetch_ = {load.weights, stop_.get_token()};
}

void ControlRollout::finished(const Staged& staged, Instant /*now*/, Outbox& out) {
  if (!staged.weights) return;
  const bool is_first = !std::exchange(weights_, staged.weights);
  out.send(kManager, serving());
  if (is_first) out.send(kManager, AskLeases{1});
}

void ControlRollout::on(const ActorId& /*from*/, const Grant& grant, Instant /*now*/,
                        Outbox& /*out*/) {
  grants_.emplace(grant.lease, grant);
}

void ControlRollout::on(const ActorId& /*from*/, const Revoke& revoke, Instant /*now*/,
                        Outbox& out) {
  if (grants_.erase(revoke.lease) > 0) out.send(kManager, AskLeases{1});
}

std::optional<std::variant<PlayJob>> ControlRollout::next_job() {
  if (grants_.empty() || !weights_) return std::nullopt;
  const Grant& grant = grants_.begin()->second;
  if (weights_->version < grant.version) return std::nullopt;
  playing_ = grant.lease;
  return PlayJob{grant.prompt, *weights_};
}

void ControlRollout::finished(const Collected& played, Instant /*now*/, Outbox& out) {
  const auto grant = grants_.extract(playing_);
  if (!grant) return;
  const TransitionBatch& transition_batch = played.transition_batch;
  if (const PromptId prompt = grant.mapped().prompt; prompt.held_out) {
    const Episode& episode = transition_batch.episodes.front();
    out.send(kManager, EvalScored{playing_,
                                  {transition_batch.version, transition_batch.version},
                                  {episode.reward},
                                  {{"episode_length", static_cast<double>(episode.steps)}}});
  } else {
    out.send(kLearner, GroupReady{playing_, prompt, transition_batch, {}, {}});
  }
  out.send(kManager, AskLeases{1});
}

// Every lease is reported as running. Each environment step has its own deadline, so a living actor
// always finishes its leases.
void ControlRollout::tick(Instant /*now*/, Outbox& out) {
  out.send(kSupervisor, WorkerReport{.ready = true});
  out.send(kManager, serving());
  LeaseHeartbeat heartbeat;
  for (const auto& [lease, grant] : grants_)
    heartbeat.leases.push_back({lease, LeaseState::kRunning, INT64_MAX});
  // Even an empty report is sent, because the manager grants leases only to actors that it hears
  // from.
  out.send(kManager, std::move(heartbeat));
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
