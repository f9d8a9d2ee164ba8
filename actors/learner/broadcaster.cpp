#include "actors/learner/broadcaster.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "actors/protocol/names.h"
#include "runtime/config/options.h"

namespace sluice {
namespace {

// A server that is silent for this long is dropped from the process group, so that it does not hold
// up the other servers. The server joins again if it wakes.
constexpr Duration kAbsence = 2 * kMaxReportAge;
constexpr int kMaxFailures = 5;

}  // namespace

void Broadcaster::set_latest(PolicyVersion version, std::optional<GatherJob> gather) {
  latest_ = version;
  gather_ = std::move(gather);
}

// Silence does not end a server's turn, because the server may wake up. Only its death does.
bool Broadcaster::acquire(Outbox& out) {
  if (round_start_ || busy_) return false;
  const bool is_new = !std::exchange(acquired_, true);
  bool is_free = true;
  for (auto& [name, server] : servers_) {
    if (!server.has_turn) continue;
    is_free = false;
    server.holds.reset();
    if (is_new) out.send(name, Suspend{round_});
  }
  return is_free;
}

void Broadcaster::on_suspended(const ActorId& server, const Suspended& suspended) {
  if (suspended.round != round_) return;
  if (Server& entry = servers_[server.name]; entry.start == server.start) entry.has_turn = false;
}

void Broadcaster::on_ready(const ActorId& server, const BroadcastReady& report, Instant now) {
  Server& entry = servers_[server.name];
  if (server.start < entry.start) return;
  if (server.start > entry.start) entry = {server.start};
  entry.heard = now;
  entry.round = std::max(entry.round, report.round);
}

void Broadcaster::lost(const ActorId& server) {
  Server& entry = servers_[server.name];
  if (entry.start <= server.start) entry = {server.start + 1};
}

void Broadcaster::on_missed_round(const ActorId& server, const MissedRound& missed, Outbox& out) {
  if (round_start_ && missed.round == round_) {
    fail(fmt::format("{}: {}", server.name, missed.cause), out);
  }
}

void Broadcaster::on_group_created(const ProcessGroupCreated& created, Instant now) {
  busy_ = false;
  process_group_ = created.process_group;
  members_ = live_servers(now);
  stop_ = {};
}

void Broadcaster::on_sent(const Sent& sent, Outbox& out) {
  busy_ = false;
  if (round_start_ && !sent.error.empty()) fail(sent.error, out);
}

void Broadcaster::advance(Instant now, Outbox& out) {
  const std::vector<ActorId> servers = live_servers(now);
  if (round_start_) watch_round(servers, now, out);
  if (round_start_ || busy_ || acquired_ || !latest_ || failures_ == kMaxFailures) return;
  const auto lacks_it = [&](const ActorId& server) {
    return servers_.at(server.name).holds < latest_;
  };
  if (std::ranges::none_of(servers, lacks_it)) return;
  busy_ = true;
  if (servers == members_) return begin_round(now, out);
  job_ = CreateProcessGroupJob{};
}

// One stuck member may hold up all the other members. It then cannot be told from them, so the wait
// names the learner.
std::optional<Wait> Broadcaster::waiting_for() const {
  for (const auto& [name, server] : servers_) {
    if (acquired_ && server.has_turn) return Wait{name + " to end its turn on the GPU", name};
  }
  if (!round_start_ && !busy_) return std::nullopt;
  std::vector<std::string> behind;
  for (const ActorId& member : members_) {
    if (servers_.at(member.name).round < round_) behind.push_back(member.name);
  }
  if (behind.empty()) return Wait{fmt::format("{} to send weights", kLearner), kLearner};
  return Wait{fmt::format("the broadcast of version {} to {}", round_version_.value,
                          fmt::join(behind, ", ")),
              behind.size() < members_.size() ? behind.front() : kLearner};
}

std::vector<ActorId> Broadcaster::live_servers(Instant now) const {
  std::vector<ActorId> result;
  for (const auto& [name, server] : servers_) {
    if (server.heard && now - *server.heard <= kAbsence) result.push_back({name, server.start});
  }
  return result;
}

void Broadcaster::watch_round(const std::vector<ActorId>& servers, Instant now, Outbox& out) {
  if (!std::ranges::includes(servers, members_)) return destroy_process_group(out);
  const auto behind = std::ranges::find_if(
      members_, [&](const ActorId& member) { return servers_.at(member.name).round < round_; });
  if (behind == members_.end() && !busy_) {
    end_round(out);
  } else if (now - round_start_.value_or(now) > deadline_) {
    fail(fmt::format("{} did not finish it within {} (deadlines.broadcast)",
                     behind == members_.end() ? kLearner : behind->name, duration_text(deadline_)),
         out);
  }
}

void Broadcaster::begin_round(Instant now, Outbox& out) {
  ++round_;
  round_version_ = latest_.value_or(PolicyVersion());
  round_start_ = now;
  GroupRank group_rank{process_group_, 0, static_cast<int>(members_.size()) + 1};
  job_ = SendJob{group_rank, stop_.get_token(), gather_};
  if (gather_) {
    for (GroupRank other = gather_->group_rank; ++other.rank < other.size;)
      out.send(learner_name(other.rank), GatherWeights{other});
  }
  for (const ActorId& member : members_) {
    ++group_rank.rank;
    // To make room, the server may drop weights that it has not yet swapped in.
    servers_.at(member.name).holds.reset();
    out.send(member.name, BroadcastBegin{round_, group_rank, round_version_, member.start});
  }
}

void Broadcaster::end_round(Outbox& out) {
  for (const ActorId& member : members_) {
    Server& server = servers_.at(member.name);
    server.holds = round_version_;
    server.has_turn = takes_turns_;
    out.send(member.name, BroadcastCommit{round_});
  }
  round_start_.reset();
  failures_ = 0;
}

void Broadcaster::fail(const std::string& cause, Outbox& out) {
  destroy_process_group(out);
  if (failures_++ == 0) first_cause_ = cause;
  if (failures_ < kMaxFailures) {
    return out.send(kSupervisor, Warning{"a broadcast of weights failed: " + cause});
  }
  out.send(kSupervisor,
           FatalError{fmt::format("{} broadcasts of weights in a row failed. The first: {}\n"
                                  "generation.transport=shared_memory needs no broadcast",
                                  kMaxFailures, first_cause_)});
}

void Broadcaster::destroy_process_group(Outbox& out) {
  cancel();
  for (const ActorId& member : std::exchange(members_, {}))
    out.send(member.name, DestroyProcessGroup{});
  round_start_.reset();
}

}  // namespace sluice
