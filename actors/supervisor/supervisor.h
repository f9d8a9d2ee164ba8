#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "actors/config/config.h"
#include "actors/config/rollout_memory.h"
#include "actors/protocol/protocol.h"
#include "actors/protocol/termination.h"
#include "actors/supervisor/deployment.h"
#include "actors/supervisor/rollout_scaler.h"
#include "trial/history.h"

namespace sluice {

// Keeps a trial going: replaces the actors that it loses, and goes back to a checkpoint when that
// is the learner or the manager. However the trial ends, it is first checkpointed if it can be.
class Supervisor {
 public:
  static constexpr ActorTraits kTraits{.compute_lane = true};
  using Inbox = std::variant<Heartbeat, WorkerReport, Restored, CannotRestore, StepTrained,
                             Evaluated, PromptUntrained, TensorsWritten, CannotWrite, Stopped,
                             Waiting, HeldUp, Warning, CannotGoOn, HostReport, LogText, Unfit>;

  // Begins a recovery, and so throws std::system_error if the trial cannot be written to.
  Supervisor(const Config& config, const Inputs& inputs, History& history, Processes& here,
             Reporter& reporter);
  [[nodiscard]] const Origin& origin() const { return origin_; }
  [[nodiscard]] const ActorRegistry& actor_registry() const { return actor_registry_; }
  [[nodiscard]] const Config& config() const { return config_; }

  void on(const ActorId& from, const Heartbeat& heartbeat, Instant now, Outbox& out);
  void on(const ActorId& from, const WorkerReport& report, Instant now, Outbox& out);
  void on(const ActorId& from, const Restored& restored, Instant now, Outbox& out);
  void on(const ActorId& from, const CannotRestore& failure, Instant now, Outbox& out);
  void on(const ActorId& from, const StepTrained& step, Instant now, Outbox& out);
  void on(const ActorId& from, const Evaluated& evaluated, Instant now, Outbox& out);
  void on(const ActorId& from, const PromptUntrained& untrained, Instant now, Outbox& out);
  void on(const ActorId& from, const TensorsWritten& written, Instant now, Outbox& out);
  void on(const ActorId& from, const CannotWrite& failure, Instant now, Outbox& out);
  void on(const ActorId& from, const Stopped& stopped, Instant now, Outbox& out);
  void on(const ActorId& from, const Waiting& waiting, Instant now, Outbox& out);
  void on(const ActorId& from, const HeldUp& held_up, Instant now, Outbox& out);
  void on(const ActorId& from, const Warning& warning, Instant now, Outbox& out);
  void on(const ActorId& from, const CannotGoOn& failure, Instant now, Outbox& out);
  void on(const ActorId& from, const HostReport& report, Instant now, Outbox& out);
  void on(const ActorId& from, const LogText& log, Instant now, Outbox& out);
  void on(const ActorId& from, const Unfit& unfit, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);

  [[nodiscard]] std::optional<NodeJob> next_job() { return deployment_.next_job(); }
  void finished(const auto& result, Instant now, Outbox& /*out*/) {
    deployment_.finished(result, now);
  }

  EndpointMessage admit(const Join& join, Instant now, Outbox& out);
  void left(const Leave& leave, Instant now, Outbox& out);
  void change(const Config& config, Instant now, Outbox& out);  // Counts, routing and concurrency.

  void died(const ActorId& actor, const Death& death, Instant now, Outbox& out);
  void end(const Termination& termination, Instant now,
           Outbox& out);                        // Only the first call counts.
  void fail_at_once(const std::string& cause);  // Without a last checkpoint.

  [[nodiscard]] std::optional<Termination> termination() const;  // Once it is over.
  void dismiss_hosts(Instant now, Outbox& out);                  // Then.
  [[nodiscard]] bool has_agents() const { return !deployment_.agent_registry().empty(); }

 private:
  enum class Stage : std::uint8_t { kLaunched, kRestoring, kTraining, kStopping, kOver };

  void check_deadlines(Instant now, Outbox& out);
  void replace(ActorId actor, Death death, bool by_a_prompt, Instant now, Outbox& out);
  void do_without(const Lost& lost, Instant now, Outbox& out);
  void arrange(Instant now, Outbox& out);
  void lose_host(const std::string& host, const std::string& how, Instant now, Outbox& out);
  void retire_the_drained(Instant now, Outbox& out);
  void tune_manager(Outbox& out);
  void scale_rollouts();
  void recover_from_checkpoint(Instant now, Outbox& out);
  void restore_before(std::optional<Step> limit, Instant now, Outbox& out);
  void commit_if_whole(Outbox& out);
  void end_if_saved();
  void end_unsaved(const std::string& cause);
  template <class Write>
  void store(Write write);
  [[nodiscard]] bool owes_evaluation(Step step) const;
  [[nodiscard]] Wait wait(Instant now) const;

  Config config_;
  History& history_;
  Reporter& reporter_;
  Step planned_last_step_;
  Step last_step_ = planned_last_step_;  // Or the one that reached the target.
  Origin origin_;
  Deployment deployment_;
  ActorRegistry& actor_registry_ = deployment_.actor_registry();
  RolloutScaler scaler_;
  RolloutMemory rollout_memory_;
  Stage stage_ = Stage::kLaunched;
  Instant stage_start_;
  Checkpoint restoring_;
  Step furthest_;  // In any recovery of this launch.
  std::optional<Step> stopped_at_;
  std::string last_recovery_cause_;  // Why the trial last went back to a checkpoint.
  bool handing_over_ = false;        // The learner is making a checkpoint, so that a rank can move.
  std::optional<Tune> tuned_;
  Waiting manager_report_;
  HeldUp learner_report_;
  std::optional<Termination> termination_;
};

}  // namespace sluice
