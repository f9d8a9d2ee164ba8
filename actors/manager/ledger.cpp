// Implements the manager's table of open leases. A lease is the grant of one prompt to one rollout
// actor. Each change takes the lease out of the derived totals, and then adds it again.

#include "actors/manager/ledger.h"

#include <algorithm>
#include <ranges>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

template <class Key>
void count(std::map<Key, std::int64_t>& counts, Key key, int sign) {
  counts[key] += sign;
  if (counts[key] == 0) counts.erase(key);
}

}  // namespace

LeaseId Ledger::grant(Lease lease) {
  const LeaseId id = std::exchange(next_id_, next_id_ + 1);
  update_totals(id, lease, +1);
  open_.emplace(id, std::move(lease));
  return id;
}

const Lease* Ledger::find(LeaseId id) const {
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : &found->second;
}

void Ledger::report(LeaseId id, LeaseState state, std::int64_t tokens, Instant now) {
  Lease& lease = open_.at(id);
  update_totals(id, lease, -1);
  lease.state = state;
  if (state >= LeaseState::kRunning) lease.server_deaths = 0;
  lease.tokens = std::min(lease.tokens, tokens);  // Reports may overtake each other.
  lease.reported = now;
  update_totals(id, lease, +1);
}

void Ledger::finish(LeaseId id, VersionRange versions) {
  Lease& lease = open_.at(id);
  lease.versions = versions;
  report(id, LeaseState::kDone, 0, lease.reported);
}

void Ledger::move(LeaseId id, const ActorId& server, bool spared, Instant now) {
  Lease& lease = open_.at(id);
  update_totals(id, lease, -1);
  lease.server = server;
  lease.moved = true;
  lease.spared |= spared;
  if (spared) ++lease.server_deaths;
  lease.state = LeaseState::kScheduled;
  lease.reported = now;
  update_totals(id, lease, +1);
}

Lease Ledger::end(LeaseId id) {
  update_totals(id, open_.at(id), -1);
  return std::move(open_.extract(id).mapped());
}

void Ledger::wait_in_order(Attempt attempt) {
  waiting_.insert(std::ranges::upper_bound(waiting_, attempt.place, {}, &Attempt::place), attempt);
}

std::optional<Attempt> Ledger::take_waiting() {
  if (waiting_.empty()) return std::nullopt;
  const Attempt attempt = waiting_.front();
  waiting_.pop_front();
  return attempt;
}

std::vector<Attempt> Ledger::unfinished() const {
  INVARIANT(batch_.empty() && held_out_ == 0);
  std::vector<Attempt> attempts(waiting_.begin(), waiting_.end());
  for (const auto& [id, lease] : open_) attempts.push_back(lease.attempt);
  std::ranges::stable_sort(attempts, {}, &Attempt::place);
  return attempts;
}

int Ledger::most_crashes() const {
  return std::max(crash_counts_.empty() ? 0 : crash_counts_.rbegin()->first,
                  waiting_.empty() ? 0 : waiting_.front().crashes);
}

std::optional<LeaseId> Ledger::earliest_done() const {
  if (done_.empty()) return std::nullopt;
  return done_.begin()->second;
}

std::optional<LeaseId> Ledger::first_drawn() const {
  if (by_place_.empty()) return std::nullopt;
  const auto& [place, id] = *by_place_.begin();
  const auto is_earlier = [&](const Attempt& attempt) { return attempt.place < place; };
  return std::ranges::any_of(waiting_, is_earlier) ? std::nullopt : std::optional(id);
}

std::vector<LeaseId> Ledger::in_draw_order() const {
  const auto ids = std::views::values(by_place_);
  return {ids.begin(), ids.end()};
}

ServerLoad Ledger::load_on(const std::string& server) const {
  const auto found = loads_.find(server);
  return found == loads_.end() ? ServerLoad{} : found->second;
}

void Ledger::update_totals(LeaseId id, const Lease& lease, int sign) {
  if (lease.attempt.prompt.held_out) {
    held_out_ += sign;
  } else {
    count(due_counts_, lease.due, sign);
    by_place_.erase(lease.attempt.place);
    if (sign > 0) by_place_[lease.attempt.place] = id;
  }
  if (lease.tokens > 0) {
    generating_ += sign;
    loads_[lease.server.name].requests += sign;
    loads_[lease.server.name].tokens += sign * lease.tokens;
  }
  if (lease.tokens > 0 && lease.state == LeaseState::kQueued) {
    std::set<LeaseId>& queue = queues_[lease.server.name];
    // The calls for one lease alternate between adding and removing it, so a toggle follows `sign`.
    if (queue.erase(id) == 0) queue.insert(id);
    if (queue.empty()) queues_.erase(lease.server.name);
  }
  if (lease.state != LeaseState::kDone) return count(crash_counts_, lease.attempt.crashes, sign);
  if (sign > 0) {
    done_.emplace(lease.due, id);
  } else {
    done_.erase({lease.due, id});
  }
}

}  // namespace sluice
