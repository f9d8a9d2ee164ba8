#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/protocol.h"
#include "runtime/actor/driver.h"
#include "tests/sim/disk.h"
#include "tests/sim/scenario.h"

namespace sluice::sim {

using Delivery = ReliableChannel<Message>::Delivery;
using Action = std::function<void()>;

// A simulated process: an actor with its driver and engine. A turn is the process's handling of one
// event. The process's clock stands still while the process is frozen, as AwakeClock does.
struct Process {
  virtual ~Process() = default;
  virtual void receive(Envelope<Message> envelope) = 0;
  virtual void tick() = 0;
  // Starts the process's jobs, and returns the messages that it has to send.
  virtual std::vector<Delivery> end_turn() = 0;

  ActorId id;
  int pid = 0;
  int parent = 0;
  int launcher = 0;  // The pid of the launcher that the process belongs to.
  std::string host;  // The host's name, which is empty for the launcher's host.
  bool alive = true;
  bool frozen = false;
  Instant now;        // The time on the process's own clock.
  Instant last_turn;  // The time of the last turn, on the world's clock.
  // The turns that fell due while the process was frozen.
  std::vector<Action> backlog;
};

// The simulator's event loop: virtual time, the processes, and the faulty network between them.
class World {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void sent(const Process& sender, const Delivery& delivery) = 0;
    virtual void crashed(Process& process) = 0;
  };

  World(Rng& rng, const Scenario& scenario, Observer& observer)
      : rng_(rng), scenario_(scenario), observer_(observer) {}

  [[nodiscard]] Instant now() const { return now_; }
  void after(Duration delay, Action action);
  // Runs `action` as a turn of `process`.
  void after(Duration delay, Process& process, Action action);
  void run_next();

  // Adds a process, which takes over the address of its name and has its first turn after `delay`.
  Process& add(std::unique_ptr<Process> process, const ActorId& id, int parent, Duration delay);
  [[nodiscard]] Process& with_pid(int pid) const { return *processes_.at(pid - 1); }
  // Returns null unless a living process has that name.
  [[nodiscard]] Process* named(const std::string& name) const;
  [[nodiscard]] std::vector<Process*> living() const;

  void freeze(Process& process, Duration time);
  void cut(const std::string& from, const std::string& to, Duration time);

  void isolate(const std::string& host, Duration time) { isolated_until_[host] = now_ + time; }
  // Of the actors that the supervisor places, only `actors` receive messages, as with real relays.
  void route_to(std::set<ActorId> actors) { routed_ = std::move(actors); }

  // Returns a hash of all traffic so far.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

 private:
  void take_turn(Process& process, const Action& action);
  void keep_ticking(Process& process, Duration delay);
  [[nodiscard]] bool reaches(const Process& sender, const Process& peer) const;
  void transmit(const Process& sender, Delivery delivery);

  Rng& rng_;
  const Scenario& scenario_;
  Observer& observer_;
  Instant now_;
  std::multimap<Instant, Action> events_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::map<std::string, Process*> addresses_;
  std::map<std::pair<std::string, std::string>, Instant> cut_until_;
  std::map<std::string, Instant> isolated_until_;
  std::set<ActorId> routed_;
  std::uint64_t digest_ = 0;
};

}  // namespace sluice::sim
