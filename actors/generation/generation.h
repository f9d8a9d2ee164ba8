#pragma once

#include <optional>
#include <string>
#include <variant>

#include "actors/generation/requesters.h"
#include "actors/generation/weight_receiver.h"
#include "actors/protocol/protocol.h"
#include "generation/jobs.h"
#include "generation/scheduler/scheduler.h"
#include "generation/scheduler/update_pause.h"

namespace sluice {

// Decides how a server keeps its device busy.
struct Pacing {
  std::optional<bool> interrupt{};  // See ServingOptions.
  bool on_gpu = false;
  bool plans_ahead = false;  // Whether a decode step is planned while the step before it runs.
};

// A generation server, which runs batched inference on one version of the weights at a time. New
// weights are swapped in between two scheduler steps, either at once or when the running groups
// have finished. This class only plans jobs and handles their results; the process that hosts it
// runs the jobs.
class Generation {
 public:
  static constexpr ActorTraits kTraits{
      .recovers = true, .compute_lane = true, .transfer_lane = true};
  using Inbox = std::variant<Generate, Continue, Cancel, LoadWeights, BroadcastBegin,
                             BroadcastCommit, DestroyProcessGroup, Suspend>;

  Generation(const SchedulerOptions& options, const ModelLimits& limits,
             const WeightReceiver::Settings& receiving, const Pacing& pacing = {})
      : options_(options),
        limits_(limits),
        receiving_(receiving),
        pacing_(pacing),
        scheduler_(options, limits),
        receiver_(receiving) {}

  void on(const ActorId& from, const Generate& generate, Instant now, Outbox& out);
  void on(const ActorId& from, const Continue& next, Instant now, Outbox& out);
  void on(const ActorId& from, const Cancel& cancel, Instant now, Outbox& out);
  void on(const ActorId& from, const LoadWeights& load, Instant now, Outbox& out);
  void on(const ActorId& from, const BroadcastBegin& broadcast, Instant now, Outbox& out);
  void on(const ActorId& from, const BroadcastCommit& commit, Instant now, Outbox& out);
  void on(const ActorId& from, const DestroyProcessGroup& destroy, Instant now, Outbox& out);
  void on(const ActorId& from, const Suspend& suspend, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  // Drops all state when the trial returns to a checkpoint. The server serves nothing until it has
  // that checkpoint's weights.
  void recover(Outbox& out);

  [[nodiscard]] std::optional<GenerationJob> next_job();
  void finished(const WeightsSwapped& swapped, Instant now, Outbox& out);
  void finished(const TokensSampled& tokens, Instant now, Outbox& out);
  void finished(const MemoryFreed& freed, Instant now, Outbox& out);

  [[nodiscard]] std::optional<SubscriberJob> next_transfer_job() {
    return receiver_.next_job(!scheduler_.is_between_steps());
  }
  void finished(const Staged& staged, Instant /*now*/, Outbox& out) {
    receiver_.finished(staged, out);
  }

 private:
  [[nodiscard]] bool lets_groups_finish() const;

  SchedulerOptions options_;
  ModelLimits limits_;
  WeightReceiver::Settings receiving_;
  Pacing pacing_;
  Scheduler scheduler_;
  Requesters requesters_;
  WeightReceiver receiver_;
  UpdatePause pause_;
  bool must_suspend_ = false;
  std::int64_t suspended_round_ = 0;
};

}  // namespace sluice
