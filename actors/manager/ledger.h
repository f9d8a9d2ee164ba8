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

struct Lease {
  Attempt attempt;
  ActorId holder;
  ActorId server;
  Step due;                 // The last step that may train it.
  std::int64_t tokens = 0;  // Its load on `server`; none once it is generated.
  Instant granted;
  Instant reported;
  LeaseState state = LeaseState::kScheduled;
  std::optional<VersionRange> versions{};  // Once done.
  PolicyVersion version{};                 // The oldest that may generate it.
  bool moved = false;
  bool spared = false;  // From a server that died.
};

struct ServerLoad {
  std::int64_t requests = 0;
  std::int64_t tokens = 0;
};

// Every lease that has not ended, and the counts that derive from them. A lease is open until it
// joins the batch that is being formed. Ended leases leave nothing behind. One for a held-out
// prompt is in flight like any other, but is never due, outstanding or done.
class Ledger {
 public:
  LeaseId grant(Lease lease);
  [[nodiscard]] const Lease* find(LeaseId id) const;  // Null unless it is open.
  [[nodiscard]] const std::map<LeaseId, Lease>& open() const { return open_; }

  // These take an open lease.
  void report(LeaseId id, LeaseState state, std::int64_t tokens, Instant now);
  void finish(LeaseId id, VersionRange versions);
  void move(LeaseId id, const ActorId& server, bool spared, Instant now);
  Lease end(LeaseId id);
  void add_to_batch(LeaseId id) { batch_.push_back(end(id)); }

  [[nodiscard]] std::int64_t batch_size() const { return std::ssize(batch_); }
  std::vector<Lease> end_batch() { return std::exchange(batch_, {}); }

  // Prompts whose lease expired. They go before new ones.
  void wait(Attempt attempt) { waiting_.push_back(attempt); }
  [[nodiscard]] std::optional<Attempt> take_waiting();
  [[nodiscard]] const Attempt* next_waiting() const {
    return waiting_.empty() ? nullptr : &waiting_.front();
  }
  [[nodiscard]] std::int64_t waiting() const { return std::ssize(waiting_); }

  [[nodiscard]] std::vector<Attempt> unfinished() const;  // Between two batches.
  [[nodiscard]] int most_crashes() const;  // Of the prompts in flight and the next that waits.

  [[nodiscard]] std::int64_t outstanding() const {
    return std::ssize(open_) - held_out_ + batch_size();
  }
  [[nodiscard]] std::int64_t done() const { return std::ssize(done_) + batch_size(); }
  [[nodiscard]] std::int64_t in_flight() const { return std::ssize(open_) - std::ssize(done_); }
  [[nodiscard]] std::int64_t generating() const { return generating_; }
  [[nodiscard]] std::optional<LeaseId> earliest_done() const;
  [[nodiscard]] const std::map<Step, std::int64_t>& due_counts() const { return due_counts_; }
  [[nodiscard]] ServerLoad load_on(const std::string& server) const;
  // By server, the leases that it has yet to start. None is empty.
  [[nodiscard]] const std::map<std::string, std::set<LeaseId>>& queues() const { return queues_; }

 private:
  void totals(LeaseId id, const Lease& lease, int sign);

  LeaseId next_id_{1};  // Every recovery counts afresh, since it hears nothing of the others.
  std::map<LeaseId, Lease> open_;
  std::vector<Lease> batch_;
  std::deque<Attempt> waiting_;

  // Sums over open_, which tally alone changes.
  std::set<std::pair<Step, LeaseId>> done_;
  std::map<Step, std::int64_t> due_counts_;
  std::int64_t generating_ = 0;
  std::int64_t held_out_ = 0;
  std::map<std::string, ServerLoad> loads_;
  std::map<std::string, std::set<LeaseId>> queues_;
  std::map<int, std::int64_t> crash_counts_;
};

}  // namespace sluice
