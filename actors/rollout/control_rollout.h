#pragma once

#include <map>
#include <optional>
#include <variant>

#include "actors/protocol/protocol.h"
#include "generation/jobs.h"

namespace sluice {

// The rollout actor of a control task (a task without a language model, such as CartPole). A
// message for each environment step would be slow, so this actor is its own generation server: it
// fetches each version of the weights and runs the policy itself. It plays one lease at a time. A
// lease is the manager's grant to collect one transition batch, or one episode for an evaluation.
class ControlRollout {
 public:
  static constexpr ActorTraits kTraits{
      .recovers = true, .compute_lane = true, .transfer_lane = true};
  using Inbox = std::variant<LoadWeights, Grant, LeaseRefused, Revoke>;

  void on(const ActorId& from, const LoadWeights& load, Instant now, Outbox& out);
  void on(const ActorId& from, const Grant& grant, Instant now, Outbox& out);
  void on(const ActorId& /*from*/, const LeaseRefused& /*refusal*/, Instant /*now*/,
          Outbox& /*out*/) {}
  void on(const ActorId& from, const Revoke& revoke, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  void recover(Outbox& out);

  [[nodiscard]] std::optional<std::variant<PlayJob>> next_job();
  void finished(const Collected& played, Instant now, Outbox& out);

  [[nodiscard]] std::optional<std::variant<FetchJob>> next_transfer_job() {
    return std::exchange(fetch_, std::nullopt);
  }
  void finished(const Staged& staged, Instant now, Outbox& out);

 private:
  [[nodiscard]] Serving serving() const;

  std::optional<FetchJob> fetch_;
  std::stop_source stop_;
  std::optional<StagedWeights> weights_;
  // The actor asks for one lease at a time, but may also be granted a lease that the process it
  // replaced asked for.
  std::map<LeaseId, Grant> grants_;
  LeaseId playing_;
};

}  // namespace sluice
