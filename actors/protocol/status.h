#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/lease.h"
#include "rollout/trajectory.h"
#include "runtime/wire/fields.h"

// The data that `sluice status` shows for a running trial. A lease is the manager's grant of one
// prompt to one rollout actor, which is the lease's holder.
namespace sluice {

struct Wait {
  std::string what;  // The text that completes the phrase "waiting for ...".
  // The actor that is being waited for.
  std::string holder;
  double seconds = 0;
  WIRE_FIELDS(what, holder, seconds);
};

struct LeaseView {
  PromptId prompt;
  LeaseState state = LeaseState::kScheduled;
  std::string holder;
  std::string server;  // The generation server, or empty once the group is being scored.
  double seconds = 0;  // The time since the lease was granted.
  WIRE_FIELDS(prompt, state, holder, server, seconds);
};

// The number of leases in each state. `waiting` counts the prompts that await a new lease.
struct LeaseCounts {
  std::int64_t waiting = 0;
  std::int64_t scheduled = 0;
  std::int64_t queued = 0;
  std::int64_t running = 0;
  std::int64_t done = 0;
  std::int64_t scoring = 0;         // The number of running leases that are being scored.
  std::vector<LeaseView> oldest{};  // The oldest few leases that are not done.
  WIRE_FIELDS(waiting, scheduled, queued, running, done, scoring, oldest);

  [[nodiscard]] std::vector<std::pair<std::string, std::int64_t>> by_state() const {
    return {{"waiting", waiting},
            {"scheduled", scheduled},
            {"queued", queued},
            {"running", running},
            {"done", done}};
  }
};

enum class Health : std::uint8_t { kRestarting, kStarting, kRunning, kSilent, kWaiting, kDraining };

inline std::string_view name_of(Health health) {
  return enum_name(health, {"restarting", "starting", "running", "silent", "waiting", "draining"});
}

struct ActorView {
  std::string name;
  std::optional<int> pid;
  Health health = Health::kStarting;
  double seconds = 0;  // The time that the actor has spent in this state of health.
  int restarts = 0;
  bool waits_in_collective = false;
  std::string node{};    // The actor's host, or empty while the actor waits for a host.
  std::string reason{};  // The reason why the actor has no host, if it has none.
};

struct HostView {
  std::string name;
  std::string address;  // The host's IP address, or empty if the trial is not on a network.
  std::string type;     // The node type, or empty unless the autoscaler started the host.
  Health health = Health::kRunning;
  std::map<std::string, double> resources{};
  std::map<std::string, double> used{};
};

struct Status {
  // The last step in the journal.
  Step recorded;
  Wait wait;
  LeaseCounts leases{};
  std::vector<ActorView> actors{};
  std::vector<HostView> hosts{};  // The launcher's host comes first.
};

}  // namespace sluice
