#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "actors/protocol/protocol.h"
#include "transfer/jobs.h"

namespace sluice {

// The learner's side of the weight broadcast. It decides which generation servers are in the
// process group, and when a round (one broadcast of one version of the weights) begins or is
// abandoned.
//
// One round runs at a time, always with the newest version, for as long as some server lacks that
// version. The process group consists of the servers that report in. A new process group is created
// when that set changes or a round fails.
//
// A round reads the learner's own weights, so rounds and updates exclude each other. The weights
// belong to an update from `acquire` until `release`.
class Broadcaster {
 public:
  // If they take turns, a server computes from the learner's own weights between updates.
  explicit Broadcaster(Duration deadline, bool takes_turns = false)
      : deadline_(deadline), takes_turns_(takes_turns) {}

  // `gather` is set if the weights are sharded, so that each round needs all of the learner's
  // ranks.
  void set_latest(PolicyVersion version, std::optional<GatherJob> gather = {});
  // Returns whether the weights may be changed now. If not, call this again after the next event.
  [[nodiscard]] bool acquire(Outbox& out);
  void release() { acquired_ = false; }

  void on_suspended(const ActorId& server, const Suspended& suspended);
  void on_ready(const ActorId& server, const BroadcastReady& report, Instant now);
  void lost(const ActorId& server);
  void on_missed_round(const ActorId& server, const MissedRound& missed, Outbox& out);
  void on_group_created(const ProcessGroupCreated& created, Instant now);
  void on_sent(const Sent& sent, Outbox& out);
  // Call this after any of the functions above, and every tick.
  void advance(Instant now, Outbox& out);
  void cancel() { stop_.request_stop(); }

  [[nodiscard]] std::optional<PublisherJob> next_job() { return std::exchange(job_, std::nullopt); }
  // Describes what the broadcast is waiting for, or returns nothing if it is idle.
  [[nodiscard]] std::optional<Wait> waiting_for() const;

 private:
  struct Server {
    // The start number, which tells apart processes of the same name.
    std::int64_t start = 0;
    std::optional<Instant> heard{};
    std::int64_t round = 0;  // The last round that the server completed.
    std::optional<PolicyVersion> holds{};
    bool has_turn = false;  // Whether the server may be computing from the learner's own weights.
  };

  [[nodiscard]] std::vector<ActorId> live_servers(Instant now) const;
  void watch_round(const std::vector<ActorId>& servers, Instant now, Outbox& out);
  void begin_round(Instant now, Outbox& out);
  void end_round(Outbox& out);
  void fail(const std::string& cause, Outbox& out);
  void destroy_process_group(Outbox& out);

  Duration deadline_;
  bool takes_turns_;
  std::map<std::string, Server> servers_;
  std::optional<PolicyVersion> latest_;
  std::optional<GatherJob> gather_;
  bool acquired_ = false;

  std::string process_group_;
  // The servers in rank order, from rank 1. The list is empty if there is no process group.
  std::vector<ActorId> members_;
  std::stop_source stop_;

  std::int64_t round_ = 0;
  PolicyVersion round_version_;
  std::optional<Instant> round_start_;  // The start of the current round, or empty between rounds.
  std::optional<PublisherJob> job_;
  bool busy_ = false;  // Whether a job is pending or running.

  int failures_ = 0;  // The number of consecutive rounds that have failed.
  std::string first_cause_;
};

}  // namespace sluice
