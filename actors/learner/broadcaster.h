#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "actors/protocol/protocol.h"
#include "transfer/jobs.h"

namespace sluice {

// The learner's side of a broadcast: who is in the team, and when a round begins or is given up.
// One round runs at a time, always of the newest version, for as long as a server lacks it. A team
// is the servers that answer; when they are others, or a round fails, a new one is founded.
class Broadcaster {
 public:
  explicit Broadcaster(Duration deadline) : deadline_(deadline) {}

  void offer(const StagedWeights& weights) { latest_ = weights; }
  void heard(const ActorId& server, const Listening& report, Instant now);
  void lost(const ActorId& server);
  void missed(const ActorId& server, const MissedRound& missed, Outbox& out);
  void finished(const ProcessGroupCreated& founded, Instant now);
  void finished(const Sent& sent, Outbox& out);
  void advance(Instant now, Outbox& out);  // After any of the above, and every tick.
  void call_off() { stop_.request_stop(); }

  [[nodiscard]] std::optional<PublisherJob> next_job() { return std::exchange(job_, std::nullopt); }
  [[nodiscard]] std::optional<Wait> wait() const;

 private:
  struct Server {
    std::int64_t start = 0;
    std::optional<Instant> heard{};
    std::int64_t round = 0;  // The last that it saw to its end.
    std::optional<PolicyVersion> holds{};
  };

  [[nodiscard]] std::vector<ActorId> present(Instant now) const;
  void watch_round(const std::vector<ActorId>& servers, Instant now, Outbox& out);
  void begin_round(Instant now, Outbox& out);
  void end_round(Outbox& out);
  void fail(const std::string& cause, Outbox& out);
  void disband(Outbox& out);

  Duration deadline_;
  std::map<std::string, Server> servers_;
  std::optional<StagedWeights> latest_;

  std::string process_group_;
  std::vector<ActorId> members_;  // From rank 1 on. Empty if there is no team.
  std::stop_source stop_;

  std::int64_t round_ = 0;
  PolicyVersion round_version_;
  std::optional<Instant> round_start_;  // Empty between rounds.
  std::optional<PublisherJob> job_;
  bool busy_ = false;  // Until that job has finished.

  int failures_ = 0;  // In a row.
  std::string first_cause_;
};

}  // namespace sluice
