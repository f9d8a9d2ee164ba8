#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/protocol/host_protocol.h"
#include "actors/protocol/role.h"
#include "runtime/actor/watchdog.h"
#include "runtime/cluster/placer.h"

namespace sluice {

// Tracks the actors that a trial should have: which process currently has each name, when to start
// a missing actor, and when to give up on an actor that keeps dying.
class ActorRegistry {
 public:
  struct Member {
    ActorId id;
    std::optional<DeviceAssignment> at{};  // The host and GPU, while the actor has a process.
    std::optional<int> pid{};              // The process id, once the host has reported it.
    // The recovery (numbered start from a checkpoint) in which the process started.
    Recovery recovery{};
    Instant since{};  // The time at which the process started.
    // The time at which the next process is to start, if one is needed.
    std::optional<Instant> due = Instant();
    // Whether the role's count still includes this actor.
    bool wanted = true;
    bool draining = false;  // Whether the process is to end once it has finished its work.
    WorkerReport worker{};
    int restarts = 0;
    int losses = 0;  // The number of consecutive deaths with no work done between them.
    std::string first_cause{};

    [[nodiscard]] Assignment assignment() const {
      return {id, recovery, at.value_or(DeviceAssignment()).gpu};
    }
  };
  // Orders the actors so that the hardest to place and slowest to start come first: learners, the
  // manager, generation servers, and then rollout actors.
  struct Precedence {
    bool operator()(const std::string& left, const std::string& right) const;
  };
  using Members = std::map<std::string, Member, Precedence>;

  explicit ActorRegistry(const Config& config);

  [[nodiscard]] const Members& members() const { return members_; }
  [[nodiscard]] bool is_current(const ActorId& actor) const;
  // Returns whether the actor has been heard from and, for a rollout actor, its worker is ready.
  [[nodiscard]] bool has_started(const std::string& name) const;

  void resize(Role role, int count);
  void forget(const std::string& name) { members_.erase(name); }
  void begin(const std::string& name, const DeviceAssignment& device, Recovery recovery,
             Instant now);
  void drain(const std::string& name) { members_.at(name).draining = true; }

  void runs_as(const ActorId& actor, int pid);
  void heard(const ActorId& actor, const Heartbeat& heartbeat, Instant now);
  void heard(const ActorId& rollout, const WorkerReport& report);
  [[nodiscard]] std::optional<ExitInfo> overdue(const std::string& name, Instant now) const;

  // Forgets the actor's process. A replacement is due at once, unless record_death() is called
  // next.
  void dismiss(const std::string& name);
  // Counts a death and schedules the replacement. Returns why the trial must fail, if the actor is
  // not to be replaced.
  [[nodiscard]] std::optional<std::string> record_death(const std::string& name,
                                                        const ExitInfo& death, Instant now);
  // Resets the actor's count of consecutive deaths.
  void reset_failures(const std::string& name);

  [[nodiscard]] std::vector<ActorView> view(Instant now) const;

 private:
  [[nodiscard]] ActorView view_of(const Member& member, Instant now) const;

  int max_restarts_;
  Watchdog watchdog_;
  Members members_;
  std::int64_t starts_ = 0;
};

}  // namespace sluice
