#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/manager/cross_host_retry.h"
#include "actors/manager/evaluation.h"
#include "actors/manager/failure_streaks.h"
#include "actors/manager/ledger.h"
#include "actors/manager/recent_returns.h"
#include "actors/manager/server_list.h"
#include "actors/manager/step_clock.h"
#include "actors/protocol/protocol.h"
#include "rollout/prompt_order.h"

namespace sluice {

// Decides which prompt is rolled out, on which generation server, and which groups form each batch.
//
// The manager grants each prompt to a rollout actor as a lease, which expires unless its holder
// keeps reporting it. A lease yields a group, which is the samples of that prompt. While a version
// of the weights is being evaluated, the next batch stays one group short, so that no newer version
// can be served.
//
// With fixed versions (train.reproducible), batches take the prompts in the order of their drawing,
// and an update waits until the version that it replaces has sampled its whole batch. Only one
// version is ever being sampled, and each group's version and step follow from its place in that
// order.
class Manager {
 public:
  static constexpr ActorTraits kTraits{.recovers = true};
  using Inbox = std::variant<Begin, LiveSettings, Lost, AskLeases, LeaseHeartbeat, GiveUp,
                             EvalScored, Serving, GroupStored, CaughtUp, Published, StepNotFinite>;

  Manager(Config config, Inputs inputs);

  void on(const ActorId& from, const Begin& begin, Instant now, Outbox& out);
  void on(const ActorId& from, const LiveSettings& settings, Instant now, Outbox& out);
  void on(const ActorId& from, const Lost& lost, Instant now, Outbox& out);
  void on(const ActorId& from, const AskLeases& ask, Instant now, Outbox& out);
  void on(const ActorId& from, const LeaseHeartbeat& heartbeat, Instant now, Outbox& out);
  void on(const ActorId& from, const GiveUp& give_up, Instant now, Outbox& out);
  void on(const ActorId& from, const EvalScored& scored, Instant now, Outbox& out);
  void on(const ActorId& from, const Serving& serving, Instant now, Outbox& out);
  void on(const ActorId& from, const GroupStored& stored, Instant now, Outbox& out);
  void on(const ActorId& from, const CaughtUp& caught_up, Instant now, Outbox& out);
  void on(const ActorId& from, const Published& published, Instant now, Outbox& out);
  void on(const ActorId& from, const StepNotFinite& failure, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  // Forgets all state, because the trial is returning to a checkpoint.
  void recover(Outbox& out);

  [[nodiscard]] const Ledger& ledger() const { return ledger_; }

 private:
  // What the manager knows about one rollout actor.
  struct Client {
    // The start number, which tells apart processes of the same name.
    std::int64_t start = 0;
    std::int64_t asked = 0;  // The number of leases requested and not yet granted.
    Instant heard{};
  };

  // Notes that `from` is alive. Returns null if a newer process has taken its name.
  Client* hear(const ActorId& from, Instant now);
  [[nodiscard]] bool is_well(const ActorId& holder, Instant now) const;
  [[nodiscard]] bool holds(const ActorId& holder, LeaseId id) const;
  [[nodiscard]] std::optional<RefusalReason> refusal_reason() const;
  // Returns the version that the next lease is for. SFT's training needs no server to have it.
  [[nodiscard]] std::optional<PolicyVersion> version_to_grant() const;
  [[nodiscard]] bool needs_server(PromptId prompt) const;
  [[nodiscard]] bool is_whole_batch(Step step) const;
  [[nodiscard]] Activity activity() const;
  [[nodiscard]] const Attempt* next_held_out() const {
    return evaluation_ ? evaluation_->next() : nullptr;
  }
  [[nodiscard]] std::int64_t load_of(PromptId prompt) const;

  void advance(Instant now, Outbox& out);
  void take_over(const Begin& begin, Instant now);
  void fill_batch(Instant now, Outbox& out);
  void allow_update_if_due(Outbox& out);
  void grant_leases(Instant now, Outbox& out);
  [[nodiscard]] bool outlives_its_server(const Lease& lease) const;
  void reroute_stranded(Instant now, Outbox& out);
  void steal_work(Instant now, Outbox& out);
  void reroute(LeaseId id, const ActorId& server, bool spared, Instant now, Outbox& out);
  Attempt next_attempt(Outbox& out);
  void record_step(const Published& published, Instant now, Outbox& out);
  [[nodiscard]] std::optional<double> reward_for_target(StepSummary& summary);
  [[nodiscard]] LedgerRow row_of(PromptId prompt, Outcome outcome,
                                 std::optional<VersionRange> versions,
                                 const std::string& reason) const;
  void pass_on_samples(PromptId prompt, const std::vector<ShownSample>& shown, Outbox& out) const;
  void wait(const Attempt& attempt);
  void expire(LeaseId id, Instant now, Outbox& out);
  Lease revoke(LeaseId id, Outbox& out);
  void try_again(const Attempt& attempt, const std::string& failure, Outbox& out);
  void record_success(const Lease& lease);
  void confirm_healthy(const Lease& lease, Outbox& out);
  void end_untrained(PromptId prompt, Outcome outcome, std::optional<VersionRange> versions,
                     const std::string& reason, Outbox& out);

  Config config_;
  Inputs inputs_;
  // The last step as planned. Reaching train.stop_at_reward lowers the last step in config_.
  std::optional<int> planned_steps_;
  PromptOrder order_;
  Ledger ledger_;
  ServerList servers_;
  std::set<LeaseId> stranded_;  // These leases have lost their server, and wait for another.
  FailureStreaks failure_streaks_;
  std::map<std::string, Client> clients_;
  CrossHostRetry cross_host_retry_;
  std::optional<Evaluation> evaluation_;
  RecentReturns returns_;
  // The step whose batch is being formed.
  Step forming_{1};
  bool has_allowed_update_ = false;
  StepClock clock_;
  // The number of the batch's groups that the learner has finished.
  std::int64_t groups_learned_ = 0;
  Instant last_event_;  // The last time that the batch grew or a version was published.
  std::set<std::string> productive_;  // The actors that have finished a group since the last tick.
  // The numbers of filtered and failed groups since the last step.
  std::map<Outcome, double> untrained_;
  bool given_up_ = false;
};

}  // namespace sluice
