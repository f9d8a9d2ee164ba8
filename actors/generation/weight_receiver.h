#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "actors/protocol/protocol.h"
#include "transfer/jobs.h"
#include "transfer/transport.h"

namespace sluice {

// A server's next weights, from the news of them until they are whole and can be swapped in. Beside
// those being served there is at most one other set, since a GPU has room for no more.
class WeightReceiver {
 public:
  explicit WeightReceiver(Transport transport) : broadcast_(is_broadcast(transport)) {}

  void offered(const PublishedWeights& weights);
  void invited(const Incoming& incoming);
  void confirmed(const RoundWhole& whole);
  void call_off();
  void report(Outbox& out) const;

  [[nodiscard]] std::optional<SubscriberJob> next_job();
  void finished(const Staged& staged, Outbox& out);

  [[nodiscard]] std::optional<StagedWeights> begin_swap();
  void end_swap() { swapping_ = false; }

 private:
  void stage(const StagedWeights& weights);

  bool broadcast_;
  std::optional<PolicyVersion> newest_offered_;
  std::optional<SubscriberJob> job_;
  std::optional<StagedWeights> unconfirmed_;  // Of round_done_.
  std::optional<StagedWeights> staged_;
  std::optional<PolicyVersion> swapped_in_;
  bool swapping_ = false;

  std::string process_group_;
  std::stop_source stop_;
  bool receiving_ = false;
  bool leaving_ = false;  // A receive was called off, and has yet to end.
  std::int64_t round_invited_ = 0;
  std::int64_t round_begun_ = 0;
  std::int64_t round_done_ = 0;
};

}  // namespace sluice
