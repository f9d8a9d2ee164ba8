// Decides from heartbeats whether a process has missed its deadline to start, to report, or to
// finish a job.

#include "runtime/actor/watchdog.h"

#include <fmt/format.h>

namespace sluice {

void Watchdog::heard(const std::string& name, const Heartbeat& heartbeat, Instant now) {
  if (watches(name)) watched_[name] = {now, heartbeat};
}

std::optional<Instant> Watchdog::last_heard(const std::string& name) const {
  const auto found = watched_.find(name);
  if (found == watched_.end() || !found->second.last) return std::nullopt;
  return found->second.since;
}

bool Watchdog::waits_in_collective(const std::string& name) const {
  return watches(name) && watched_.at(name).last.value_or(Heartbeat()).waits_in_collective;
}

std::optional<std::string> Watchdog::overdue(const std::string& name, Instant now) const {
  if (!watches(name)) return std::nullopt;
  const auto missed = [&](const char* what, Duration deadline, const char* key) {
    return fmt::format("{} {} {} (deadlines.{})", name, what, duration_text(deadline), key);
  };
  const auto& [since, last] = watched_.at(name);
  if (!last) {
    if (now - since <= deadlines_.startup) return std::nullopt;
    return missed("did not start within", deadlines_.startup, "startup");
  }
  if (now - since > deadlines_.heartbeat) {
    return missed("has been silent for", deadlines_.heartbeat, "heartbeat");
  }
  // A process that waits for its process group gets twice the time, so that the rank that holds the
  // group up is declared dead first.
  if (last->job_seconds >
      in_seconds(deadlines_.computation) * (last->waits_in_collective ? 2 : 1)) {
    return missed("has been in one computation for", deadlines_.computation, "computation");
  }
  // A broadcast is cancelled at its deadline, so a transfer that lasts twice as long is stuck.
  if (last->transfer_seconds > 2 * in_seconds(deadlines_.broadcast)) {
    return missed("has been in one transfer of weights for twice", deadlines_.broadcast,
                  "broadcast");
  }
  return std::nullopt;
}

}  // namespace sluice
