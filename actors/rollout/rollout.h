#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "actors/config/config.h"
#include "actors/protocol/protocol.h"
#include "actors/rollout/agent_calls.h"
#include "runtime/actor/watchdog.h"

namespace sluice {

// The rollout actor of a text task. The manager grants it prompts as leases, and each lease yields
// one group of samples. The actor fetches the prompt's tokens from its worker (a child process),
// has a generation server sample the group, has the worker score the group, and sends the result to
// the learner. Any number of leases are in flight at once.
//
// In a multi-turn episode, each turn goes to the worker, and the worker's observation goes back to
// the server. If the task has an agent, the worker runs the episodes, and each call that they make
// is a request of its own. In SFT the worker's example goes straight to the learner, and a server
// only scores the held-out ones.
class Rollout {
 public:
  static constexpr ActorTraits kTraits{.recovers = true};
  using Inbox =
      std::variant<Heartbeat, Grant, LeaseRefused, Reroute, Revoke, Prompt, Progress,
                   RequestRejected, TurnEnded, TurnPlayed, Generated, Scored, ModelCall, CallEnded,
                   EpisodeRestarted, EpisodesEnded, Warning, Example, CallDemand, CallQuota>;

  Rollout(Config config, std::vector<Token> end_tokens, std::string worker, int worker_pid,
          int max_prompt_tokens = INT32_MAX, int max_held_out_tokens = INT32_MAX);

  void on(const ActorId& from, const Heartbeat& heartbeat, Instant now, Outbox& out);
  void on(const ActorId& from, const Grant& grant, Instant now, Outbox& out);
  void on(const ActorId& from, const LeaseRefused& refusal, Instant now, Outbox& out);
  void on(const ActorId& from, const Reroute& reroute, Instant now, Outbox& out);
  void on(const ActorId& from, const Revoke& revoke, Instant now, Outbox& out);
  void on(const ActorId& from, const Prompt& prompt, Instant now, Outbox& out);
  void on(const ActorId& from, const Example& example, Instant now, Outbox& out);
  void on(const ActorId& from, const Progress& progress, Instant now, Outbox& out);
  void on(const ActorId& from, const RequestRejected& rejected, Instant now, Outbox& out);
  void on(const ActorId& from, const TurnEnded& ended, Instant now, Outbox& out);
  void on(const ActorId& from, const TurnPlayed& played, Instant now, Outbox& out);
  void on(const ActorId& from, const Generated& generated, Instant now, Outbox& out);
  void on(const ActorId& from, const Scored& scored, Instant now, Outbox& out);
  void on(const ActorId& from, const ModelCall& call, Instant now, Outbox& out);
  void on(const ActorId& from, const CallEnded& ended, Instant now, Outbox& out);
  void on(const ActorId& from, const EpisodeRestarted& restarted, Instant now, Outbox& out);
  void on(const ActorId& from, const EpisodesEnded& ended, Instant now, Outbox& out);
  static void on(const ActorId& from, const Warning& warning, Instant now, Outbox& out);
  static void on(const ActorId& from, const CallDemand& demand, Instant now, Outbox& out);
  void on(const ActorId& from, const CallQuota& quota, Instant now, Outbox& out) const;
  void tick(Instant now, Outbox& out);
  // Drops every lease, because the trial is returning to a checkpoint.
  void recover(Outbox& out);

  // Reports the death to the supervisor, which then replaces both the worker and this actor.
  void worker_died(const ExitInfo& death, Outbox& out);

 private:
  enum class Stage : std::uint8_t { kFetching, kGenerating, kScoring };
  // The state of one lease in flight.
  struct ActiveLease {
    Grant grant;
    Stage stage = Stage::kFetching;
    Array<Token> prompt{};
    int round = 0;  // The number of times that the lease's episodes have restarted.
    std::optional<AgentCalls> calls{};  // This is set while an agent's episodes run.
    // These two are set once the group is generated. The second has the length of each sample as
    // sampling.max_new_tokens counts it.
    TextGroup group{};
    std::vector<int> limited_lengths{};
    // For a held-out example, these are the requests that have yet to score it, and the loss so
    // far.
    std::deque<Request> unscored{};
    HeldOutLoss loss{};
  };

  // Returns null unless the lease is in that stage. Null means that the caller's message is late.
  ActiveLease* find(LeaseId lease, Stage stage);
  void fetch(ActiveLease& active, Outbox& out) const;
  static void enter(ActiveLease& active, Stage stage, Outbox& out);
  [[nodiscard]] Request request_for(const Grant& grant) const;  // It has no prompt yet.
  void ask_server(const ActiveLease& active, Outbox& out) const;
  static void await_scores(ActiveLease& active, TextGroup group, Outbox& out);
  // Returns why the scored group is not worth training on, or nothing if it is.
  [[nodiscard]] std::string reason_to_filter(const TextGroup& group) const;
  void take_loss(ActiveLease& active, const Generated& generated, Outbox& out);
  void fail(const ActiveLease& active, const std::string& reason, Outbox& out);
  void end_untrained(const ActiveLease& active, Outcome outcome, std::string reason, Outbox& out,
                     std::vector<ShownSample> shown = {});
  // Forgets a lease that has ended, and asks the manager for another.
  void finish_lease(LeaseId lease, Outbox& out);
  void drop_episodes(LeaseId lease, Outbox& out) const;

  // These four are for agents. The first returns null unless the lease's episodes are running.
  AgentCalls* calls_of(LeaseId lease);
  void run_episodes(ActiveLease& active, Outbox& out) const;
  void pass_on(const Generated& generated, AgentCalls& calls, Outbox& out) const;
  void pass_on(const RequestRejected& rejected, AgentCalls& calls, Outbox& out) const;

  Config config_;
  Objective objective_;
  std::vector<Token> end_tokens_;
  int max_prompt_tokens_;
  int max_held_out_tokens_;
  std::string worker_;
  Watchdog watchdog_;
  WorkerReport worker_report_;
  std::map<LeaseId, ActiveLease> active_leases_;
  std::optional<RefusalReason> last_refusal_;
};

}  // namespace sluice
