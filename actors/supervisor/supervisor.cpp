#include "actors/supervisor/supervisor.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <system_error>

#include "actors/protocol/names.h"
#include "actors/supervisor/blocking_actor.h"

// Implements the supervisor's handling of lost actors, recoveries, trained steps and the end of a
// trial. supervisor_hosts.cpp handles hosts and live changes.
namespace sluice {
namespace {

// An actor that is given no work can show that it is healthy only by staying alive this long.
constexpr Duration kLongLife = std::chrono::hours(1);

Origin first_origin(Recovery recovery) { return {{kSupervisor, recovery.value}, recovery}; }

std::string resume_message(Step checkpoint, Step from) {
  const std::string place = checkpoint > Step{}
                                ? fmt::format("the checkpoint of step {}", checkpoint.value)
                                : "the start";
  if (from <= checkpoint) return fmt::format("Going on from {}.", place);
  return fmt::format("Going on from {}. Training had reached step {}.", place, from.value);
}

}  // namespace

Supervisor::Supervisor(const Config& config, const Inputs& inputs, History& history,
                       Processes& here, Reporter& reporter)
    : config_(config),
      history_(history),
      reporter_(reporter),
      planned_last_step_(inputs.last_step(config.gate)),
      origin_(first_origin(history.begin_recovery())),
      deployment_(config, inputs, here, reporter),
      scaler_(config),
      rollout_memory_(inputs) {}

void Supervisor::tick(Instant now, Outbox& out) {
  if (stage_ == Stage::kLaunched) restore_before(std::nullopt, now, out);
  check_deadlines(now, out);
  retire_the_drained(now, out);
  arrange(now, out);
  deployment_.tick(now, out);
  if (stage_ == Stage::kOver) return;
  call_quotas_.tick([&](const ActorId& actor) { return actor_registry_.is_current(actor); }, now,
                    out);
  const std::vector<ActorView> actors = deployment_.actors(now);
  reporter_.show_status(
      {history_.recorded(), with_blocking_actor(wait(now), learner_report_, actors),
       manager_report_.leases, actors, deployment_.hosts(now)},
      now);
}

// ---- Lost actors

// An actor on a silent host is not to blame for its own silence.
void Supervisor::check_deadlines(Instant now, Outbox& out) {
  const Duration deadline = config_.deadlines.heartbeat;
  for (const std::string& host : deployment_.hosts_silent_for(deadline, now)) {
    lose_host(host,
              fmt::format("has been silent for {} (deadlines.heartbeat)", duration_text(deadline)),
              now, out);
  }
  std::vector<std::pair<ActorId, ExitInfo>> overdue;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (!member.at || deployment_.is_silent(member.at->host, now)) continue;
    if (const auto death = actor_registry_.overdue(name, now))
      overdue.emplace_back(member.id, *death);
  }
  for (const auto& [actor, death] : overdue) died(actor, death, now, out);
  if (const auto cause = deployment_.reason_to_give_up(now))
    end({Ending::kFailed, *cause}, now, out);
}

void Supervisor::on(const ActorId& from, const Heartbeat& heartbeat, Instant now, Outbox& /*out*/) {
  actor_registry_.heard(from, heartbeat, now);
}

void Supervisor::on(const ActorId& from, const WorkerReport& report, Instant now, Outbox& out) {
  actor_registry_.heard(from, report);
  if (report.death) replace(from, *report.death, /*by_a_prompt=*/true, now, out);
}

// A generation server's death may have been caused by a prompt that it was generating.
void Supervisor::died(const ActorId& actor, const ExitInfo& death, Instant now, Outbox& out) {
  replace(actor, death, role_of(actor.name) == Role::kGeneration, now, out);
}

void Supervisor::replace(ActorId actor, ExitInfo death, bool by_a_prompt, Instant now,
                         Outbox& out) {
  if (!actor_registry_.is_current(actor) || stage_ == Stage::kOver) return;
  deployment_.trace_to_host(actor.name, death);
  deployment_.dismiss(actor.name);
  const std::optional<std::string> failure = actor_registry_.record_death(actor.name, death, now);
  if (stage_ == Stage::kStopping) {
    end_unsaved(death.cause);
  } else if (failure && loss_requires_recovery(actor.name)) {
    fail_at_once(*failure);
  } else if (failure) {
    end({Ending::kFailed, *failure}, now, out);
  } else {
    reporter_.note_restart(history_.recorded(),
                           fmt::format("Replacing {}. {}", actor.name, death.cause));
    on_actor_lost({actor, first_line(death.cause), by_a_prompt}, now, out);
    arrange(now, out);
  }
}

void Supervisor::on_actor_lost(const Lost& lost, Instant now, Outbox& out) {
  if (loss_requires_recovery(lost.actor.name)) {
    last_recovery_cause_ = lost.cause;
    // This server computes from the lost learner's memory, and fills the GPU that the next needs.
    if (const std::string server = generation_name(0); config_.serving.takes_turns() &&
                                                       lost.actor.name == kLearner &&
                                                       actor_registry_.members().contains(server)) {
      deployment_.dismiss(server);
    }
    return recover_from_checkpoint(now, out);
  }
  out.send(kManager, lost);
  if (role_of(lost.actor.name) == Role::kGeneration) out.send(kLearner, lost);
}

// ---- Returning to a checkpoint

void Supervisor::recover_from_checkpoint(Instant now, Outbox& out) {
  store([&] {
    out.enter(history_.begin_recovery());
    for (const auto& [name, member] : actor_registry_.members()) {
      if (member.at) out.send(name, Recover{});
    }
    restore_before(std::nullopt, now, out);
  });
}

// Asks the learner to load the newest usable checkpoint, or the newest before `limit` if a later
// one has proved damaged.
void Supervisor::restore_before(std::optional<Step> limit, Instant now, Outbox& out) {
  store([&] {
    std::vector<std::string> damage;
    const std::optional<Checkpoint> checkpoint = history_.propose(limit, damage);
    for (const std::string& text : damage) reporter_.note("A checkpoint is damaged: " + text);
    if (!checkpoint) {
      return fail_at_once(
          "no checkpoint is whole. Put back a copy of one, or resume with --step 0 to train from "
          "the start");
    }
    stage_ = Stage::kRestoring;
    stage_start_ = now;
    restoring_ = *checkpoint;
    last_step_ =
        config_.gate.stops_at(restoring_.data.reward) ? restoring_.step : planned_last_step_;
    manager_report_ = {};
    learner_report_ = {};
    stopped_at_.reset();
    handing_over_ = false;
    sent_settings_.reset();
    scaler_.restart_window();
    out.send(kLearner, Restore{checkpoint->step});
  });
}

void Supervisor::on(const ActorId& /*from*/, const CannotRestore& failure, Instant now,
                    Outbox& out) {
  if (stage_ != Stage::kRestoring) return;
  reporter_.note("A checkpoint is damaged: " + failure.damage);
  restore_before(restoring_.step, now, out);
}

void Supervisor::on(const ActorId& /*from*/, const Restored& restored, Instant /*now*/,
                    Outbox& out) {
  if (stage_ != Stage::kRestoring) return;
  store([&] {
    const auto [from, too_short, set_aside] = history_.rewind(restoring_);
    reporter_.show_rewind();
    if (from > Step{}) reporter_.note_restart(from, resume_message(restoring_.step, from));
    for (const std::string& folder : set_aside)
      reporter_.note("A newer checkpoint is now " + folder);
    for (const std::string& file : too_short) {
      reporter_.note(file + " has lost rows. Training does not depend on them, and goes on.");
    }
    stage_ = Stage::kTraining;
    send_live_settings(out);
    out.send(kManager, Begin{restored.weights, restoring_.data, owes_evaluation(restoring_.step),
                             restored.stored});
    end_if_saved();
  });
}

// ---- Training

void Supervisor::on(const ActorId& /*from*/, const StepTrained& step, Instant now, Outbox& out) {
  store([&] {
    history_.record(step.record, step.data, step.checkpoint_follows);
    reporter_.show_step(step.record);
    if (config_.gate.stops_at(step.data.reward)) {
      reporter_.note(
          fmt::format("Step {} has reached train.stop_at_reward.", step.record.step.value));
      last_step_ = step.record.step;
      out.send(kLearner, StopTraining{});
    }
    commit_if_whole(out);
  });
  scale_rollouts();
  deployment_.step_trained();
  // Only a new step counts as progress. Otherwise a learner that always dies at the same step would
  // be replaced forever.
  if (step.record.step <= furthest_) return;
  furthest_ = step.record.step;
  for (const auto& [name, member] : actor_registry_.members()) {
    if (loss_requires_recovery(name) || member.since < now - kLongLife)
      actor_registry_.reset_failures(name);
  }
}

void Supervisor::on(const ActorId& from, const CallDemand& demand, Instant /*now*/,
                    Outbox& /*out*/) {
  call_quotas_.on_demand(from, demand);
}

void Supervisor::on(const ActorId& /*from*/, const HeldOutSamples& samples, Instant /*now*/,
                    Outbox& /*out*/) {
  store([&] { history_.record(samples.step, samples.prompt, samples.shown); });
}

void Supervisor::on(const ActorId& /*from*/, const Evaluated& evaluated, Instant /*now*/,
                    Outbox& /*out*/) {
  store([&] {
    reporter_.show_evaluation(history_.record(evaluated.row));
    end_if_saved();
  });
}

bool Supervisor::owes_evaluation(Step step) const {
  return config_.evaluates_after(step, last_step_) && !history_.has_evaluated(step);
}

void Supervisor::on(const ActorId& /*from*/, const PromptUntrained& untrained, Instant /*now*/,
                    Outbox& /*out*/) {
  store([&] { history_.record(untrained.row); });
}

void Supervisor::on(const ActorId& /*from*/, const TensorsWritten& written, Instant /*now*/,
                    Outbox& out) {
  history_.tensors_written(written.step, written.checksums);
  store([&] { commit_if_whole(out); });
}

void Supervisor::commit_if_whole(Outbox& out) {
  if (!history_.commit_if_whole()) return;
  spdlog::info("committed the checkpoint of step {}", history_.committed().value);
  out.send(kLearner, Committed{});
  end_if_saved();
}

void Supervisor::on(const ActorId& /*from*/, const Waiting& waiting, Instant /*now*/,
                    Outbox& /*out*/) {
  manager_report_ = waiting;
  scaler_.sample(waiting.for_rewards);
  for (const std::string& name : waiting.productive) actor_registry_.reset_failures(name);
}

void Supervisor::on(const ActorId& /*from*/, const LearnerWaitReport& held_up, Instant /*now*/,
                    Outbox& /*out*/) {
  learner_report_ = held_up;
}

void Supervisor::on(const ActorId& from, const Warning& warning, Instant /*now*/, Outbox& /*out*/) {
  if (!termination_) reporter_.warn(fmt::format("{}: {}", from.name, warning.text));
}

Wait Supervisor::wait(Instant now) const {
  const double seconds = in_seconds(now - stage_start_);
  if (stage_ == Stage::kStopping) return {"the last checkpoint", kLearner, seconds};
  if (const auto waiting_for_host = deployment_.waiting_for_host(now)) return *waiting_for_host;
  if (handing_over_)
    return {"a checkpoint before a learner moves", kLearner, manager_report_.wait.seconds};
  if (config_.rollout_count == 0 || config_.generation_count == 0) {
    return {"`sluice scale` to raise a count from 0", kSupervisor, manager_report_.wait.seconds};
  }
  if (stage_ == Stage::kRestoring) {
    return {fmt::format("{} to load version {}", kLearner, restoring_.step.value), kLearner,
            seconds};
  }
  if (manager_report_.wait.what.empty()) return {"the manager to start", kManager, seconds};
  return manager_report_.wait;
}

// ---- Ending

void Supervisor::on(const ActorId& /*from*/, const FatalError& failure, Instant now, Outbox& out) {
  end({Ending::kFailed, failure.cause}, now, out);
}

void Supervisor::on(const ActorId& /*from*/, const CannotWrite& failure, Instant /*now*/,
                    Outbox& /*out*/) {
  fail_at_once(failure.cause);
}

void Supervisor::on(const ActorId& /*from*/, const Stopped& stopped, Instant /*now*/,
                    Outbox& /*out*/) {
  stopped_at_ = stopped.step;
  end_if_saved();
}

void Supervisor::end(const Termination& termination, Instant now, Outbox& out) {
  if (termination_) return;
  termination_ = termination;
  stage_start_ = now;
  if (stage_ == Stage::kTraining) {
    stage_ = Stage::kStopping;
  } else if (termination.ending != Ending::kFailed && history_.recorded() > history_.committed()) {
    end_unsaved(last_recovery_cause_);
  } else {
    stage_ = Stage::kOver;
  }
  // The cause of a failure may be in the newest weights, so the earlier checkpoints are kept.
  if (termination.ending == Ending::kFailed) history_.keep_all();
  deployment_.start_no_more();
  for (const auto& [name, member] : actor_registry_.members()) {
    if (!loss_requires_recovery(name)) {
      deployment_.dismiss(name);
    } else if (!member.at) {
      // The actor is waiting to be restarted, so there is no new step to checkpoint.
      stage_ = Stage::kOver;
    }
  }
  out.send(kLearner, StopTraining{});
}

// A trial whose last step is committed and evaluated has finished, whatever else was ending it.
void Supervisor::end_if_saved() {
  if (stage_ == Stage::kOver) return;
  if (history_.committed() >= last_step_ && !owes_evaluation(last_step_))
    termination_ = {Ending::kFinished};
  if (termination_ && history_.committed() >= stopped_at_.value_or(last_step_))
    stage_ = Stage::kOver;
}

// A trial that a signal stopped keeps that ending, because its exit status must still tell a job
// scheduler to resume it.
void Supervisor::end_unsaved(const std::string& cause) {
  const std::string text = "no last checkpoint could be made: " + cause;
  if (!termination_ || termination_->ending != Ending::kSignalled) return fail_at_once(text);
  termination_->cause = text;
  stage_ = Stage::kOver;
}

// Runs `write` unless the trial is over, and fails the trial if the disk reports an error.
template <class Write>
void Supervisor::store(Write write) {
  if (stage_ == Stage::kOver) return;
  try {
    write();
  } catch (const std::system_error& error) {
    fail_at_once(error.what());
  }
}

void Supervisor::fail_at_once(const std::string& cause) {
  if (stage_ == Stage::kOver) return;
  const bool failed_before = termination_ && termination_->ending == Ending::kFailed;
  deployment_.start_no_more();
  termination_ = {Ending::kFailed,
                  failed_before ? termination_->cause + "\nAfter that: " + cause : cause};
  stage_ = Stage::kOver;
}

std::optional<Termination> Supervisor::termination() const {
  return stage_ == Stage::kOver ? termination_ : std::nullopt;
}

}  // namespace sluice
