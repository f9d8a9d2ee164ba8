#include "actors/generation/generation.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "actors/protocol/names.h"

namespace sluice {

void Generation::on(const ActorId& from, const Generate& generate, Instant /*now*/, Outbox& out) {
  requesters_.admit(from, generate.request.id, scheduler_.submit(generate.request), out);
}

void Generation::on(const ActorId& /*from*/, const Continue& next, Instant /*now*/, Outbox& out) {
  if (auto finished = scheduler_.resume(next.reply))
    requesters_.answer(finished->id, std::move(finished->completions), out);
}

void Generation::on(const ActorId& /*from*/, const Cancel& cancel, Instant /*now*/,
                    Outbox& /*out*/) {
  for (const RequestId id : requesters_.cancelled_by(cancel)) {
    scheduler_.cancel(id);
    pause_.cancelled(id);
    requesters_.forget(id);
  }
}

void Generation::on(const ActorId& /*from*/, const LoadWeights& load, Instant /*now*/,
                    Outbox& out) {
  receiver_.offered(load.weights);
  // A broadcast may have delivered this version before the manager knew of it.
  if (scheduler_.version() >= load.weights.version)
    out.send(kManager, Serving{scheduler_.version()});
}

void Generation::on(const ActorId& /*from*/, const BroadcastBegin& broadcast, Instant /*now*/,
                    Outbox& /*out*/) {
  receiver_.invited(broadcast);
}

void Generation::on(const ActorId& /*from*/, const BroadcastCommit& commit, Instant /*now*/,
                    Outbox& /*out*/) {
  receiver_.confirmed(commit);
}

void Generation::on(const ActorId& /*from*/, const DestroyProcessGroup& /*destroy*/,
                    Instant /*now*/, Outbox& /*out*/) {
  receiver_.cancel();
}

void Generation::on(const ActorId& /*from*/, const Suspend& suspend, Instant /*now*/,
                    Outbox& /*out*/) {
  receiver_.drop_weights();
  must_suspend_ = true;
  suspended_round_ = suspend.round;
}

void Generation::tick(Instant /*now*/, Outbox& out) {
  out.send(kManager, Serving{scheduler_.version()});
  receiver_.report(out);
  requesters_.report(scheduler_.progress(), out);
}

void Generation::recover(Outbox& out) {
  receiver_.cancel();
  *this = Generation(options_, limits_, receiving_, pacing_);
  out.send(kManager, Serving{});
  receiver_.report(out);
}

std::optional<GenerationJob> Generation::next_job() {
  const bool must_swap = receiver_.has_staged() && !lets_groups_finish();
  const bool may_step = receiver_.may_decode() && !must_swap;
  StepJob job;
  if (scheduler_.is_between_steps()) {
    if (std::exchange(must_suspend_, false)) return SuspendJob{};
    if (must_swap) return receiver_.begin_swap();
    if (!may_step) return std::nullopt;
    // Admission stays closed while an even newer version takes the place of the staged one.
    if (receiver_.has_staged() && scheduler_.is_admitting()) {
      spdlog::info("new weights wait for the running groups to finish (generation.interrupt)");
      scheduler_.set_admitting(false);
    }
    if (scheduler_.is_idle()) scheduler_.set_admitting(true);
    std::optional<StepPlan> plan = scheduler_.plan();
    if (!plan) return std::nullopt;
    job.plans.push_back(*std::move(plan));
  }
  if (pacing_.plans_ahead && may_step) {
    if (auto next = scheduler_.plan_ahead()) job.plans.push_back(*std::move(next));
  }
  return job;
}

// Interrupting the running groups costs the prefill of all their tokens. Letting them finish costs
// their remaining steps, which new groups could have shared. Neither affects the staleness bound,
// since the learner waits for a group that is due.
bool Generation::lets_groups_finish() const {
  // However few its tokens, a step reads all the weights. That takes about as long as prefilling
  // this many tokens: the device's rate of matmuls over its memory's bandwidth.
  const std::int64_t tokens_of_a_step = pacing_.on_gpu ? 128 : 8;
  if (!receiver_.may_decode() || scheduler_.is_idle()) return false;
  if (pacing_.interrupt) return !*pacing_.interrupt;
  const Scheduler::Running running = scheduler_.running();
  return running.active_samples > 0 &&
         running.cached_tokens > tokens_of_a_step * running.steps_left;
}

// The scheduler still counts on the cache, until the next swap makes it compute everything again.
void Generation::finished(const MemoryFreed& /*freed*/, Instant /*now*/, Outbox& out) {
  out.send(kLearner, Suspended{suspended_round_});
}

void Generation::finished(const WeightsSwapped& swapped, Instant /*now*/, Outbox& out) {
  receiver_.end_swap();
  pause_.swapped(scheduler_.decoding());
  scheduler_.set_version(swapped.version);
  scheduler_.set_admitting(true);
  spdlog::info("serving version {}; {} active requests, {} preemptions so far",
               swapped.version.value, requesters_.size(), scheduler_.preemptions());
  out.send(kManager, Serving{swapped.version});
}

void Generation::finished(const TokensSampled& tokens, Instant now, Outbox& out) {
  if (const auto pause = pause_.drew(scheduler_.drawing(), now)) {
    spdlog::info("the update held decoding up for {:.1f} ms, until every sample had a new token",
                 in_seconds(*pause) * 1e3);
  }
  for (auto& whole : scheduler_.apply(tokens.drawn, tokens.routing, tokens.time))
    requesters_.answer(whole.id, std::move(whole.completions), out);
  for (const Turn& turn : scheduler_.take_ended_turns())
    requesters_.tell(turn.request, TurnEnded{turn}, out);
}

}  // namespace sluice
