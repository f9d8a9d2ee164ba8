// Implements an agent's logic: it runs exactly the actors that the supervisor's latest orders name,
// reports on them, and ends them all if the supervisor falls silent.

#include "actors/supervisor/node_agent.h"

#include <algorithm>
#include <system_error>

#include "actors/protocol/names.h"

namespace sluice {

void NodeAgent::on(const ActorId& /*from*/, const DesiredState& desired, Instant now, Outbox& out) {
  if (disconnect_reason_) return;
  heard_ = now;
  if (desired.shut_down) return part(DisconnectReason::kDismissed);
  if (desired.revision <= revision_ || !desired.routes) return;
  revision_ = desired.revision;
  // The old actors end first, or the new routes would bring them their replacements' messages.
  keep_only(desired.actors);
  processes_.route(*desired.routes);
  for (const Assignment& assignment : desired.actors) start(assignment);
  report(out);
}

void NodeAgent::tick(Instant now, Outbox& out) {
  if (!heard_) heard_ = now;
  if (disconnect_reason_) return;
  constexpr Duration kFirstOrders = std::chrono::seconds(10);
  if (revision_ == 0 && now - *heard_ > std::min(timeout_, kFirstOrders))
    return part(DisconnectReason::kNeverReached);
  if (now - *heard_ > timeout_) return part(DisconnectReason::kCutOff);
  report(out);
}

void NodeAgent::died(const ActorId& actor, const ExitInfo& death, Outbox& out) {
  const auto found = actors_.find(actor);
  if (found == actors_.end() || found->second.death) return;
  found->second.death = death;
  report(out);
}

void NodeAgent::keep_only(const std::vector<Assignment>& wanted) {
  std::erase_if(actors_, [&](const auto& entry) {
    if (std::ranges::count(wanted, entry.first, &Assignment::actor) > 0) return false;
    processes_.dismiss(entry.first.name);
    return true;
  });
}

void NodeAgent::start(const Assignment& assignment) {
  const auto [place, is_new] =
      actors_.try_emplace(assignment.actor, ProcessReport{assignment.actor});
  try {
    if (is_new) place->second.pid = processes_.start(assignment);
  } catch (const std::system_error& error) {
    place->second.death = {.cause = error.what(), .explained = true};
  }
}

void NodeAgent::part(DisconnectReason disconnect_reason) {
  keep_only({});
  disconnect_reason_ = disconnect_reason;
}

void NodeAgent::report(Outbox& out) const {
  HostReport report{.revision = revision_, .leaving = leaving_};
  for (const auto& [actor, process] : actors_) report.processes.push_back(process);
  out.send(kSupervisor, std::move(report));
}

}  // namespace sluice
