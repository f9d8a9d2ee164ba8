// Implements the part of the rollout actor that passes an agent's calls between the worker and a
// generation server.

#include "actors/protocol/names.h"
#include "actors/rollout/rollout.h"

namespace sluice {

AgentCalls* Rollout::calls_of(LeaseId lease) {
  ActiveLease* active = find(lease, Stage::kGenerating);
  return active != nullptr && active->calls ? &*active->calls : nullptr;
}

void Rollout::run_episodes(ActiveLease& active, Outbox& out) const {
  const Grant& grant = active.grant;
  enter(active, Stage::kGenerating, out);
  active.calls.emplace(request_for(grant).samples, config_.gate.reproducible);
  out.send(worker_,
           RunEpisodes{grant.lease, grant.prompt.row, grant.prompt.held_out, grant.version});
}

void Rollout::on(const ActorId& /*from*/, const ModelCall& call, Instant /*now*/, Outbox& out) {
  AgentCalls* calls = calls_of(lease_of(call.request));
  if (calls == nullptr) return;
  const Grant& grant = active_leases_.at(lease_of(call.request)).grant;
  Request request = request_for(grant);
  request.id = call.request;
  request.samples = 1;
  request.max_new_tokens = call.max_new_tokens;
  request.temperature = call.temperature.value_or(request.temperature);
  request.prompt = call.prompt;
  request.first_stream = call.stream;
  calls->open(request);
  out.send(grant.server, Generate{std::move(request)});
}

// A call that was moved may be answered twice, and the first answer counts.
void Rollout::pass_on(const Generated& generated, AgentCalls& calls, Outbox& out) const {
  if (!calls.is_at_server(generated.request)) return;
  calls.answer(generated.request, generated.completions);
  const Array<Token>& tokens = generated.completions.tokens;
  out.send(worker_, CallAnswered{generated.request, {tokens.begin(), tokens.end()}});
}

void Rollout::pass_on(const RequestRejected& rejected, AgentCalls& calls, Outbox& out) const {
  if (!calls.is_at_server(rejected.request)) return;
  calls.drop(rejected.request);
  out.send(worker_, CallAnswered{rejected.request, {}, rejected.rejection.reason});
}

void Rollout::on(const ActorId& /*from*/, const CallEnded& ended, Instant /*now*/, Outbox& out) {
  AgentCalls* calls = calls_of(lease_of(ended.request));
  if (calls == nullptr) return;
  if (calls->is_at_server(ended.request))
    out.send(active_leases_.at(lease_of(ended.request)).grant.server, Cancel{ended.request});
  calls->end(ended);
}

void Rollout::on(const ActorId& /*from*/, const EpisodeRestarted& restarted, Instant /*now*/,
                 Outbox& /*out*/) {
  if (AgentCalls* calls = calls_of(restarted.lease)) calls->restart_episode(restarted.sample);
}

void Rollout::on(const ActorId& /*from*/, const EpisodesEnded& ended, Instant /*now*/,
                 Outbox& out) {
  const AgentCalls* calls = calls_of(ended.lease);
  if (calls == nullptr) return;
  ActiveLease& active = active_leases_.at(ended.lease);
  await_scores(active, calls->group(), out);
  // Without max_turn_tokens, max_new_tokens limits each answer and not the episode.
  if (!config_.sampling.max_turn_tokens) active.limited_lengths = calls->longest_answers();
  active.calls.reset();
}

void Rollout::on(const ActorId& /*from*/, const Warning& warning, Instant /*now*/, Outbox& out) {
  out.send(kSupervisor, warning);
}

}  // namespace sluice
