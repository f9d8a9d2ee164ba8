// Describes what the manager is waiting for and the state of its leases, for status reports.

#include "actors/manager/waiting.h"

#include <fmt/format.h>

#include <algorithm>

#include "actors/protocol/names.h"

namespace sluice {

namespace {

Wait waiting_for_groups(const std::string& what, const Ledger& ledger, const ServerList& servers,
                        double seconds, Instant now) {
  const auto oldest = std::ranges::find_if(
      ledger.open(), [](const auto& entry) { return entry.second.state != LeaseState::kDone; });
  if (oldest == ledger.open().end()) {
    const std::optional<std::string> server = servers.first_stale_server();
    if (!server) return {"a rollout actor to start", rollout_name(0), seconds};
    return {fmt::format("{} to load version {}", *server,
                        servers.published().value_or(PolicyVersion()).value),
            *server, seconds};
  }
  const Lease& lease = oldest->second;
  std::string where = lease.tokens == 0
                          ? "being scored"
                          : fmt::format("{} on {}", name_of(lease.state), lease.server.name);
  if (lease.tokens == 0 && lease.state == LeaseState::kScheduled)
    where = "being read";
  else if (lease.state == LeaseState::kInAgent)
    where = "in the agent's own code";
  else if (lease.tokens > 0 && servers.is_stale(lease.server.name))
    where += ", which has yet to swap in the newest weights";
  return {fmt::format("{} ({}: {})", what, name_of(lease.attempt.prompt), where), lease.holder.name,
          in_seconds(now - lease.granted)};
}

}  // namespace

Wait waiting_for(const GateOptions& gate, const Ledger& ledger, const ServerList& servers,
                 Step forming, Instant since, Instant now) {
  const double seconds = in_seconds(now - since);
  if (!servers.published()) return {"the supervisor to open the gate", kSupervisor, seconds};
  if (forming > gate.last_step()) return {"the last checkpoint", kLearner, seconds};
  const std::int64_t missing = gate.groups_per_step - ledger.batch_size();
  if (missing == 0 && gate.reproducible && ledger.in_flight() > 0)
    return waiting_for_groups("the groups of a later step (train.reproducible)", ledger, servers,
                              seconds, now);
  if (missing == 0)
    return {fmt::format("{} to train step {}", kLearner, forming.value), kLearner, seconds};
  return waiting_for_groups(fmt::format("{} group{}", missing, missing == 1 ? "" : "s"), ledger,
                            servers, seconds, now);
}

Wait waiting_for(const Evaluation& evaluation, const Ledger& ledger, const ServerList& servers,
                 Instant since, Instant now) {
  return waiting_for_groups(fmt::format("the evaluation, with {} to go", evaluation.left()), ledger,
                            servers, in_seconds(now - since), now);
}

LeaseCounts survey(const Ledger& ledger, Instant now) {
  constexpr std::size_t kLeasesShown = 5;
  LeaseCounts leases{.waiting = ledger.waiting(), .done = ledger.done()};
  for (const auto& [id, lease] : ledger.open()) {
    if (lease.state == LeaseState::kScheduled) ++leases.scheduled;
    if (lease.state == LeaseState::kQueued) ++leases.queued;
    if (lease.state == LeaseState::kRunning || lease.state == LeaseState::kInAgent)
      ++leases.running;
    if (lease.state == LeaseState::kRunning && lease.tokens == 0) ++leases.scoring;
    if (lease.state == LeaseState::kDone || leases.oldest.size() == kLeasesShown) continue;
    leases.oldest.push_back({lease.attempt.prompt, lease.state, lease.holder.name,
                             lease.tokens == 0 ? "" : lease.server.name,
                             in_seconds(now - lease.granted)});
  }
  return leases;
}

std::set<ActorId> holding_nothing(std::set<ActorId> actors, const Ledger& ledger) {
  for (const auto& [id, lease] : ledger.open()) {
    if (lease.state != LeaseState::kDone) actors.erase(lease.holder);
    if (lease.tokens > 0) actors.erase(lease.server);
  }
  return actors;
}

}  // namespace sluice
