#pragma once

#include <optional>
#include <string>
#include <variant>

#include "actors/generation/askers.h"
#include "actors/protocol/protocol.h"
#include "actors/generation/weight_intake.h"
#include "generation/jobs.h"
#include "generation/scheduler/scheduler.h"
#include "generation/scheduler/update_pause.h"

namespace sluice {

// A generation server: batched inference on the newest weights, swapped in between two steps.
class Generation {
 public:
  using Inbox =
      std::variant<Generate, Continue, Cancel, LoadWeights, Incoming, RoundWhole, Disband>;

  Generation(const SchedulerOptions& options, ModelLimits limits, Transport transport)
      : options_(options),
        limits_(limits),
        transport_(transport),
        scheduler_(options, limits),
        intake_(transport) {}

  void on(const ActorId& from, const Generate& generate, Instant now, Outbox& out);
  void on(const ActorId& from, const Continue& next, Instant now, Outbox& out);
  void on(const ActorId& from, const Cancel& cancel, Instant now, Outbox& out);
  void on(const ActorId& from, const LoadWeights& load, Instant now, Outbox& out);
  void on(const ActorId& from, const Incoming& incoming, Instant now, Outbox& out);
  void on(const ActorId& from, const RoundWhole& whole, Instant now, Outbox& out);
  void on(const ActorId& from, const Disband& disband, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  void recover(Outbox& out);  // It serves nothing until it has the new recovery's weights.

  [[nodiscard]] std::optional<GenerationJob> next_job();
  void finished(const WeightsSwapped& swapped, Instant now, Outbox& out);
  void finished(const TokensDrawn& tokens, Instant now, Outbox& out);

  [[nodiscard]] std::optional<SubscriberJob> next_transfer_job() { return intake_.next_job(); }
  void finished(const Staged& staged, Instant /*now*/, Outbox& out) {
    intake_.finished(staged, out);
  }

 private:
  SchedulerOptions options_;
  ModelLimits limits_;
  Transport transport_;
  Scheduler scheduler_;
  Askers askers_;
  WeightIntake intake_;
  UpdatePause pause_;
};

}  // namespace sluice
