#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/lease.h"
#include "rollout/trajectory.h"
#include "runtime/wire/fields.h"

// What `sluice status` shows of a live trial.
namespace sluice {

struct Wait {
  std::string what;  // Completes "waiting for ...".
  std::string holder;
  double seconds = 0;
  WIRE_FIELDS(what, holder, seconds);
};

struct LeaseView {
  PromptId prompt;
  LeaseState state = LeaseState::kScheduled;
  std::string holder;
  std::string server;  // Empty once it is generated, and is being scored.
  double seconds = 0;  // Since it was granted.
  WIRE_FIELDS(prompt, state, holder, server, seconds);
};

struct LeaseSurvey {
  std::int64_t waiting = 0;
  std::int64_t scheduled = 0;
  std::int64_t queued = 0;
  std::int64_t running = 0;
  std::int64_t done = 0;
  std::int64_t scoring = 0;         // Of those running.
  std::vector<LeaseView> oldest{};  // A few of those that are not done.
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
  double seconds = 0;  // For which it has been so.
  int restarts = 0;
  bool waits_in_collective = false;
  std::string node{};    // Empty while it waits for one,
  std::string reason{};  // and then why.
};

struct HostView {
  std::string name;
  std::string address;  // Empty if the trial is not on a network.
  std::string type;     // Empty unless the autoscaler started it.
  Health health = Health::kRunning;
  std::map<std::string, double> resources{};
  std::map<std::string, double> used{};
};

struct Status {
  Step recorded;
  Wait wait;
  LeaseSurvey leases{};
  std::vector<ActorView> actors{};
  std::vector<HostView> hosts{};  // The launcher's is first.
};

}  // namespace sluice
