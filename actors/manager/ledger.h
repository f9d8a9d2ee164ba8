#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/lease.h"
#include "rollout/trajectory.h"
#include "runtime/base/clock.h"
#include "runtime/wire/packet.h"
#include "trial/checkpoint.h"

namespace sluice {

// The grant of one prompt to one rollout actor, the holder. A lease yields one group of samples.
struct Lease {
  Attempt attempt;
  ActorId holder;
  ActorId server;
  Step due;                 // The last step that may train on the group.
  std::int64_t tokens = 0;  // The load on `server`, which is 0 once the group is generated.
  Instant granted;
  Instant reported;
  LeaseState state = LeaseState::kScheduled;
  // The versions of the weights that sampled the group. They are set once the lease is done.
  std::optional<VersionRange> versions{};
  PolicyVersion version{};  // The oldest version that may generate the group.
  // Whether the lease has been rerouted to another server.
  bool moved = false;
  bool spared = false;  // Whether the lease was rerouted because its server died.
  // How many servers have died with an agent's lease since the lease was last seen running.
  int server_deaths = 0;
};

struct ServerLoad {
  std::int64_t requests = 0;
  std::int64_t tokens = 0;
};

// Holds every lease that has not ended, and the counts derived from those leases. A lease is open
// until it joins the batch that is being formed. Ended leases leave nothing behind. A lease for a
// held-out prompt is in flight like any other, but is never due, outstanding or done.
class Ledger {
 public:
  LeaseId grant(Lease lease);
  [[nodiscard]] const Lease* find(LeaseId id) const;  // Returns null unless the lease is open.
  [[nodiscard]] const std::map<LeaseId, Lease>& open() const { return open_; }

  // report(), finish(), move(), end() and add_to_batch() require an open lease.
  void report(LeaseId id, LeaseState state, std::int64_t tokens, Instant now);
  void finish(LeaseId id, VersionRange versions);
  void move(LeaseId id, const ActorId& server, bool spared, Instant now);
  Lease end(LeaseId id);
  void add_to_batch(LeaseId id) { batch_.push_back(end(id)); }

  [[nodiscard]] std::int64_t batch_size() const { return std::ssize(batch_); }
  std::vector<Lease> end_batch() { return std::exchange(batch_, {}); }

  // Queues a prompt whose lease ended without a result. Waiting prompts are leased before new ones.
  void wait(Attempt attempt) { waiting_.push_back(attempt); }
  // Queues it before the prompts that were drawn later. If batches keep that order, those could
  // otherwise take up all the leases that the gate allows, while the batch waits for this one.
  void wait_in_order(Attempt attempt);
  [[nodiscard]] std::optional<Attempt> take_waiting();
  [[nodiscard]] const Attempt* next_waiting() const {
    return waiting_.empty() ? nullptr : &waiting_.front();
  }
  [[nodiscard]] std::int64_t waiting() const { return std::ssize(waiting_); }

  // Returns the prompts that wait or have an open lease, in the order of their drawing. Call this
  // only between two batches.
  [[nodiscard]] std::vector<Attempt> unfinished() const;
  // Returns the highest crash count among the prompts in flight and the next waiting prompt.
  [[nodiscard]] int most_crashes() const;

  [[nodiscard]] std::int64_t outstanding() const {
    return std::ssize(open_) - held_out_ + batch_size();
  }
  [[nodiscard]] std::int64_t done() const { return std::ssize(done_) + batch_size(); }
  [[nodiscard]] std::int64_t in_flight() const { return std::ssize(open_) - std::ssize(done_); }
  [[nodiscard]] std::int64_t generating() const { return generating_; }
  [[nodiscard]] std::optional<LeaseId> earliest_done() const;
  // Returns the open lease whose prompt was drawn first, unless a waiting prompt was drawn earlier.
  [[nodiscard]] std::optional<LeaseId> first_drawn() const;
  // Returns the open leases that are for training, in the order in which their prompts were drawn.
  [[nodiscard]] std::vector<LeaseId> in_draw_order() const;
  [[nodiscard]] const std::map<Step, std::int64_t>& due_counts() const { return due_counts_; }
  [[nodiscard]] ServerLoad load_on(const std::string& server) const;
  // Returns, for each server, the leases that the server has yet to start. No set is empty.
  [[nodiscard]] const std::map<std::string, std::set<LeaseId>>& queues() const { return queues_; }

 private:
  // Adds the lease to the totals below if `sign` is +1, and removes it if `sign` is -1.
  void update_totals(LeaseId id, const Lease& lease, int sign);

  // Ids start again at each return to a checkpoint, because earlier messages are then ignored.
  LeaseId next_id_{1};
  std::map<LeaseId, Lease> open_;
  std::vector<Lease> batch_;
  std::deque<Attempt> waiting_;

  // These totals are derived from open_, and only update_totals() changes them.
  std::set<std::pair<Step, LeaseId>> done_;
  std::map<std::int64_t, LeaseId> by_place_;
  std::map<Step, std::int64_t> due_counts_;
  std::int64_t generating_ = 0;
  std::int64_t held_out_ = 0;
  std::map<std::string, ServerLoad> loads_;
  std::map<std::string, std::set<LeaseId>> queues_;
  std::map<int, std::int64_t> crash_counts_;
};

}  // namespace sluice
