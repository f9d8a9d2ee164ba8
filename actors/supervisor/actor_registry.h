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

// The actors that a trial should have: which process bears each name, when a missing one is to be
// started, and when to give up on it.
class ActorRegistry {
 public:
  struct Member {
    ActorId id;
    std::optional<DeviceAssignment> at{};    // While it has a process.
    std::optional<int> pid{};                // Once its host has told.
    Recovery recovery{};                     // In which that process started,
    Instant since{};                         // and when.
    std::optional<Instant> due = Instant();  // When the next one will, if one is to.
    bool wanted = true;
    bool draining = false;  // Its process is to end once it has finished what it holds.
    WorkerReport worker{};
    int restarts = 0;
    int losses = 0;  // In a row, with no work done between.
    std::string first_cause{};

    [[nodiscard]] Assignment assignment() const {
      return {id, recovery, at.value_or(DeviceAssignment()).gpu};
    }
  };
  // Learners, the manager, servers, rollout actors: the hardest to place and slowest to start
  // first.
  struct Precedence {
    bool operator()(const std::string& left, const std::string& right) const;
  };
  using Members = std::map<std::string, Member, Precedence>;

  explicit ActorRegistry(const Config& config);

  [[nodiscard]] const Members& members() const { return members_; }
  [[nodiscard]] bool is_current(const ActorId& actor) const;
  [[nodiscard]] bool has_started(const std::string& name) const;  // And so has its worker.

  void resize(Role role, int count);
  void forget(const std::string& name) { members_.erase(name); }
  void begin(const std::string& name, const DeviceAssignment& device, Recovery recovery,
             Instant now);
  void drain(const std::string& name) { members_.at(name).draining = true; }

  void runs_as(const ActorId& actor, int pid);
  void heard(const ActorId& actor, const Heartbeat& heartbeat, Instant now);
  void heard(const ActorId& rollout, const WorkerReport& report);
  [[nodiscard]] std::optional<Death> overdue(const std::string& name, Instant now) const;

  void dismiss(const std::string& name);  // Its successor is due at once, unless it is then lost.
  // Returns why the trial must fail, if the actor is not to be replaced.
  [[nodiscard]] std::optional<std::string> lose(const std::string& name, const Death& death,
                                                Instant now);
  void forgive(const std::string& name);

  [[nodiscard]] std::vector<ActorView> view(Instant now) const;

 private:
  [[nodiscard]] ActorView view_of(const Member& member, Instant now) const;

  int max_restarts_;
  Watchdog watchdog_;
  Members members_;
  std::int64_t starts_ = 0;
};

}  // namespace sluice
