#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "actors/config/config.h"
#include "actors/config/rollout_memory.h"
#include "actors/protocol/protocol.h"
#include "actors/protocol/termination.h"
#include "actors/supervisor/call_quotas.h"
#include "actors/supervisor/deployment.h"
#include "actors/supervisor/rollout_scaler.h"
#include "trial/history.h"

namespace sluice {

// Keeps a trial going. It replaces lost actors, and begins a recovery (a return to the last
// checkpoint) when the lost actor is a learner or the manager. However the trial ends, the
// supervisor first checkpoints it if that is possible.
class Supervisor {
 public:
  static constexpr ActorTraits kTraits{.compute_lane = true};
  using Inbox = std::variant<Heartbeat, WorkerReport, Restored, CannotRestore, StepTrained,
                             Evaluated, PromptUntrained, TensorsWritten, CannotWrite, Stopped,
                             Waiting, LearnerWaitReport, Warning, FatalError, HostReport, LogText,
                             FaultyRolloutActor, HeldOutSamples, CallDemand>;

  // Every launch begins a recovery, whose number is written to disk. The constructor therefore
  // throws std::system_error if the trial's folder cannot be written to.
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
  void on(const ActorId& from, const CallDemand& demand, Instant now, Outbox& out);
  void on(const ActorId& from, const HeldOutSamples& samples, Instant now, Outbox& out);
  void on(const ActorId& from, const Evaluated& evaluated, Instant now, Outbox& out);
  void on(const ActorId& from, const PromptUntrained& untrained, Instant now, Outbox& out);
  void on(const ActorId& from, const TensorsWritten& written, Instant now, Outbox& out);
  void on(const ActorId& from, const CannotWrite& failure, Instant now, Outbox& out);
  void on(const ActorId& from, const Stopped& stopped, Instant now, Outbox& out);
  void on(const ActorId& from, const Waiting& waiting, Instant now, Outbox& out);
  void on(const ActorId& from, const LearnerWaitReport& held_up, Instant now, Outbox& out);
  void on(const ActorId& from, const Warning& warning, Instant now, Outbox& out);
  void on(const ActorId& from, const FatalError& failure, Instant now, Outbox& out);
  void on(const ActorId& from, const HostReport& report, Instant now, Outbox& out);
  void on(const ActorId& from, const LogText& log, Instant now, Outbox& out);
  void on(const ActorId& from, const FaultyRolloutActor& faulty, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);

  [[nodiscard]] std::optional<NodeJob> next_job() { return deployment_.next_job(); }
  void finished(const auto& result, Instant now, Outbox& /*out*/) {
    deployment_.finished(result, now);
  }

  EndpointMessage admit(const Join& join, Instant now, Outbox& out);
  void left(const Leave& leave, Instant now, Outbox& out);
  // Applies new actor counts, routing and concurrency to the running trial.
  void change(const Config& config, Instant now, Outbox& out);

  void died(const ActorId& actor, const ExitInfo& death, Instant now, Outbox& out);
  // Begins to end the trial. Only the first call has an effect.
  void end(const Termination& termination, Instant now, Outbox& out);
  void fail_at_once(const std::string& cause);  // Ends the trial without a last checkpoint.

  // Returns how the trial ended, or nothing until it is over.
  [[nodiscard]] std::optional<Termination> termination() const;
  void dismiss_hosts(Instant now, Outbox& out);  // Call this once termination() has a value.
  [[nodiscard]] bool has_agents() const { return !deployment_.agent_registry().empty(); }

 private:
  enum class Stage : std::uint8_t { kLaunched, kRestoring, kTraining, kStopping, kOver };

  void check_deadlines(Instant now, Outbox& out);
  void replace(ActorId actor, ExitInfo death, bool by_a_prompt, Instant now, Outbox& out);
  void on_actor_lost(const Lost& lost, Instant now, Outbox& out);
  void arrange(Instant now, Outbox& out);
  void lose_host(const std::string& host, const std::string& how, Instant now, Outbox& out);
  void retire_the_drained(Instant now, Outbox& out);
  void send_live_settings(Outbox& out);
  void scale_rollouts();
  void recover_from_checkpoint(Instant now, Outbox& out);
  void restore_before(std::optional<Step> limit, Instant now, Outbox& out);
  void commit_if_whole(Outbox& out);
  void end_if_saved();
  void end_unsaved(const std::string& cause);
  // Runs `write` unless the trial is over, and fails the trial if the disk reports an error.
  template <class Write>
  void store(Write write);
  [[nodiscard]] bool owes_evaluation(Step step) const;
  [[nodiscard]] Wait wait(Instant now) const;

  Config config_;
  History& history_;
  Reporter& reporter_;
  Step planned_last_step_;
  // The planned last step, or the step that reached train.stop_at_reward.
  Step last_step_ = planned_last_step_;
  Origin origin_;
  Deployment deployment_;
  ActorRegistry& actor_registry_ = deployment_.actor_registry();
  RolloutScaler scaler_;
  CallQuotas call_quotas_;
  RolloutMemory rollout_memory_;
  Stage stage_ = Stage::kLaunched;
  Instant stage_start_;
  Checkpoint restoring_;
  Step furthest_;  // The furthest step that any recovery of this launch has trained.
  std::optional<Step> stopped_at_;
  std::string last_recovery_cause_;  // The reason why the trial last went back to a checkpoint.
  // Whether the learner is making a checkpoint so that a rank can move to another host.
  bool handing_over_ = false;
  std::optional<LiveSettings> sent_settings_;
  Waiting manager_report_;
  LearnerWaitReport learner_report_;
  std::optional<Termination> termination_;
};

}  // namespace sluice
