// Implements the gate: the rules for starting groups and forming batches, which keep staleness
// within train.max_staleness. `forming` is the step whose batch is being filled, and `served` is
// the newest version that a server has.

#include "actors/manager/gate.h"

#include <algorithm>

namespace sluice {
namespace {

// Returns how many groups may be in flight with a prompt that was present at `crashes` crashes. One
// crash may be chance. Each further crash divides the limit by eight, until the prompt runs alone
// and a crash can be blamed on it.
int capacity(const GateOptions& gate, int crashes) {
  return std::max(1, gate.most_in_flight() >> (3 * std::clamp(crashes - 1, 0, 10)));
}

}  // namespace

std::optional<RefusalReason> reason_to_refuse(const GateOptions& gate, const Ledger& ledger,
                                              Step forming, PolicyVersion served,
                                              bool samples_past_the_end) {
  const std::int64_t trained = (forming.value - 1) * gate.groups_per_step;
  const std::int64_t admitted = trained + ledger.outstanding();
  const bool has_enough = samples_past_the_end
                              ? forming > gate.last_step()
                              : admitted >= gate.last_step().value * gate.groups_per_step;
  if (has_enough) return RefusalReason::kEnough;
  if (admitted >= due_step(gate, served).value * gate.groups_per_step)
    return RefusalReason::kStaleness;
  if (ledger.in_flight() >= capacity(gate, ledger.most_crashes())) return RefusalReason::kCapacity;
  return std::nullopt;
}

// An evaluation group with fewer samples takes less KV cache, so more such groups are needed to
// keep a server equally busy.
bool has_room_to_evaluate(const Config& config, const Ledger& ledger, const Attempt& attempt) {
  const int crashes = std::max(ledger.most_crashes(), attempt.crashes);
  const bool may_raise_limit = !config.gate.max_concurrent && crashes <= 1;
  const int factor =
      may_raise_limit ? std::max(1, config.sampling.group_size / config.eval.samples) : 1;
  return ledger.in_flight() < std::min(kMaxInFlight, factor * capacity(config.gate, crashes));
}

Step due_step(const GateOptions& gate, PolicyVersion served) {
  return step_that_trains(served + gate.max_staleness);
}

std::optional<LeaseId> next_for_batch(const GateOptions& gate, const Ledger& ledger, Step forming) {
  const std::int64_t places_after = gate.groups_per_step - ledger.batch_size() - 1;
  const std::optional<LeaseId> candidate = ledger.earliest_done();
  if (places_after < 0 || !candidate) return std::nullopt;

  // For every step d, the groups still due by d must fit in the batch places left up to d.
  const Step candidate_due = ledger.find(*candidate)->due;
  std::int64_t remaining = 0;
  for (const auto& [due, count] : ledger.due_counts()) {
    remaining += due == candidate_due ? count - 1 : count;
    if (remaining > places_after + ((due - forming) * gate.groups_per_step)) return std::nullopt;
  }
  return candidate;
}

std::optional<LeaseId> next_in_order(const GateOptions& gate, const Ledger& ledger) {
  const std::optional<LeaseId> first = ledger.first_drawn();
  const bool is_done = first && ledger.find(*first)->state == LeaseState::kDone;
  return is_done && ledger.batch_size() < gate.groups_per_step ? first : std::nullopt;
}

bool has_sampled_ahead(const GateOptions& gate, const Ledger& ledger) {
  return ledger.done() == (gate.max_staleness + 1LL) * gate.groups_per_step;
}

}  // namespace sluice
