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
  scheduler_.cancel(cancel.request);
  pause_.cancelled(cancel.request);
  requesters_.forget(cancel.request);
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

void Generation::on(const ActorId& /*from*/, const Suspend& /*suspend*/, Instant /*now*/,
                    Outbox& /*out*/) {
  receiver_.drop_weights();
  must_suspend_ = true;
}

void Generation::tick(Instant /*now*/, Outbox& out) {
  out.send(kManager, Serving{scheduler_.version()});
  receiver_.report(out);
  requesters_.report(scheduler_.progress(), out);
}

void Generation::recover(Outbox& out) {
  receiver_.cancel();
  *this = Generation(options_, limits_, receiving_);
  out.send(kManager, Serving{});
  receiver_.report(out);
}

std::optional<GenerationJob> Generation::next_job() {
  if (std::exchange(must_suspend_, false)) return SuspendJob{};
  if (auto weights = receiver_.begin_swap()) return weights;
  if (!receiver_.may_decode()) return std::nullopt;
  std::optional<StepPlan> plan = scheduler_.plan();
  is_decoding_ = plan.has_value();
  return plan;
}

// The scheduler still counts on the cache, until the next swap makes it compute everything again.
void Generation::finished(const MemoryFreed& /*freed*/, Instant /*now*/, Outbox& out) {
  out.send(kLearner, Suspended{});
}

void Generation::finished(const WeightsSwapped& swapped, Instant /*now*/, Outbox& out) {
  receiver_.end_swap();
  pause_.swapped(scheduler_.decoding());
  scheduler_.set_version(swapped.version);
  spdlog::info("serving version {}; {} active requests, {} preemptions so far",
               swapped.version.value, requesters_.size(), scheduler_.preemptions());
  out.send(kManager, Serving{swapped.version});
}

void Generation::finished(const TokensSampled& tokens, Instant now, Outbox& out) {
  is_decoding_ = false;
  if (const auto pause = pause_.drew(scheduler_.drawing(), now)) {
    spdlog::info("the update held decoding up for {:.1f} ms, until every sample had a new token",
                 in_seconds(*pause) * 1e3);
  }
  for (auto& whole : scheduler_.apply(tokens.drawn, tokens.routing))
    requesters_.answer(whole.id, std::move(whole.completions), out);
  for (const Turn& turn : scheduler_.take_ended_turns())
    requesters_.tell(turn.request, TurnEnded{turn}, out);
}

}  // namespace sluice
