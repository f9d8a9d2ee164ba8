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

// An actor with its driver and engine. Its clock stands still while it is frozen, as AwakeClock
// does.
struct Process {
  virtual ~Process() = default;
  virtual void receive(Envelope<Message> envelope) = 0;
  virtual void tick() = 0;
  virtual std::vector<Delivery> end_turn() = 0;  // Starts its jobs, and gives what it has to send.

  ActorId id;
  int pid = 0;
  int parent = 0;
  int launcher = 0;  // Whose trial it belongs to.
  std::string host;  // Empty on the launcher's.
  bool alive = true;
  bool frozen = false;
  Instant now;        // By its own clock.
  Instant last_turn;  // By the world's.
  std::vector<Action> backlog;
};

// Virtual time, processes, and the network between them.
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
  void after(Duration delay, Process& process, Action action);  // As a turn of that process.
  void run_next();

  // It takes over its name's address, and has its first turn after `delay`.
  Process& add(std::unique_ptr<Process> process, const ActorId& id, int parent, Duration delay);
  [[nodiscard]] Process& with_pid(int pid) const { return *processes_.at(pid - 1); }
  [[nodiscard]] Process* named(const std::string& name) const;  // Null unless it is alive.
  [[nodiscard]] std::vector<Process*> living() const;

  void freeze(Process& process, Duration time);
  void cut(const std::string& from, const std::string& to, Duration time);

  void isolate(const std::string& host, Duration time) { isolated_until_[host] = now_ + time; }
  // Of the actors that the supervisor places, only these get messages, as the relays see to.
  void route_to(std::set<ActorId> actors) { routed_ = std::move(actors); }

  [[nodiscard]] std::uint64_t digest() const { return digest_; }  // Of all traffic so far.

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
