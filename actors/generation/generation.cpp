#include "actors/generation/generation.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "actors/protocol/names.h"

namespace sluice {

void Generation::on(const ActorId& from, const Generate& generate, Instant /*now*/, Outbox& out) {
  askers_.admit(from, generate.request.id, scheduler_.submit(generate.request), out);
}

void Generation::on(const ActorId& /*from*/, const Continue& next, Instant /*now*/, Outbox& out) {
  if (auto finished = scheduler_.resume(next.reply))
    askers_.answer(finished->id, std::move(finished->completions), out);
}

void Generation::on(const ActorId& /*from*/, const Cancel& cancel, Instant /*now*/,
                    Outbox& /*out*/) {
  scheduler_.cancel(cancel.request);
  pause_.cancelled(cancel.request);
  askers_.forget(cancel.request);
}

void Generation::on(const ActorId& /*from*/, const LoadWeights& load, Instant /*now*/,
                    Outbox& out) {
  intake_.offered(load.weights);
  // A broadcast may have come before the manager knew of that version.
  if (scheduler_.version() >= load.weights.version)
    out.send(kManager, Serving{scheduler_.version()});
}

void Generation::on(const ActorId& /*from*/, const Incoming& incoming, Instant /*now*/,
                    Outbox& /*out*/) {
  intake_.invited(incoming);
}

void Generation::on(const ActorId& /*from*/, const RoundWhole& whole, Instant /*now*/,
                    Outbox& /*out*/) {
  intake_.confirmed(whole);
}

void Generation::on(const ActorId& /*from*/, const Disband& /*disband*/, Instant /*now*/,
                    Outbox& /*out*/) {
  intake_.call_off();
}

void Generation::tick(Instant /*now*/, Outbox& out) {
  out.send(kManager, Serving{scheduler_.version()});
  intake_.report(out);
  askers_.report(scheduler_.progress(), out);
}

void Generation::recover(Outbox& out) {
  intake_.call_off();
  *this = Generation(options_, limits_, transport_);
  out.send(kManager, Serving{});
  intake_.report(out);
}

std::optional<GenerationJob> Generation::next_job() {
  if (auto weights = intake_.begin_swap()) return weights;
  return scheduler_.plan();
}

void Generation::finished(const WeightsSwapped& swapped, Instant /*now*/, Outbox& out) {
  intake_.end_swap();
  pause_.swapped(scheduler_.decoding());
  scheduler_.set_version(swapped.version);
  spdlog::info("serving version {}; {} requests in hand, {} preemptions so far",
               swapped.version.value, askers_.size(), scheduler_.preemptions());
  out.send(kManager, Serving{swapped.version});
}

void Generation::finished(const TokensDrawn& tokens, Instant now, Outbox& out) {
  if (const auto pause = pause_.drew(scheduler_.drawing(), now)) {
    spdlog::info("the update held decoding up for {:.1f} ms, until every sample had a new token",
                 in_seconds(*pause) * 1e3);
  }
  for (auto& whole : scheduler_.apply(tokens.drawn))
    askers_.answer(whole.id, std::move(whole.completions), out);
  for (const Turn& turn : scheduler_.take_ended_turns())
    askers_.tell(turn.request, TurnEnded{turn}, out);
}

}  // namespace sluice
