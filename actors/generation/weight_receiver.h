#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "actors/protocol/protocol.h"
#include "transfer/jobs.h"
#include "transfer/transport.h"

namespace sluice {

// Tracks a generation server's next version of the weights, from its announcement until it is
// complete and can be swapped in. The server either fetches the weights or receives them in a
// round, which is one broadcast from the learner to a process group. At most one set of weights
// exists besides the set being served, because a GPU has room for no more. If it has room for none,
// a round overwrites the served weights, and the server has none until a round is committed.
class WeightReceiver {
 public:
  struct Settings {
    Transport transport = Transport::kSharedMemory;
    bool in_place = false;
    std::int64_t start = 0;  // The start number of this process.
  };

  explicit WeightReceiver(const Settings& settings)
      : broadcast_(is_broadcast(settings.transport)),
        overwrites_(broadcast_ && settings.in_place),
        start_(settings.start) {}

  void offered(const PublishedWeights& weights);
  void invited(const BroadcastBegin& broadcast);
  void confirmed(const BroadcastCommit& commit);
  // Cancels the transfer that is pending or in progress.
  void cancel();
  void report(Outbox& out) const;

  void drop_weights();  // Forgets every version, whether it is being served or only staged.
  // Returns whether a step may begin: the weights are whole, and nothing waits to overwrite them.
  [[nodiscard]] bool may_decode() const { return swapped_in_ && !(overwrites_ && job_); }

  [[nodiscard]] std::optional<SubscriberJob> next_job(bool is_decoding = false);
  void finished(const Staged& staged, Outbox& out);

  [[nodiscard]] bool has_staged() const { return staged_.has_value(); }
  [[nodiscard]] std::optional<StagedWeights> begin_swap();
  void end_swap() { swapping_ = false; }

 private:
  void stage(const StagedWeights& weights);

  bool broadcast_;
  bool overwrites_;
  std::int64_t start_;
  std::optional<PolicyVersion> newest_offered_;
  std::optional<SubscriberJob> job_;
  // The weights of round_done_, until the learner confirms that every member received them.
  std::optional<StagedWeights> unconfirmed_;
  std::optional<StagedWeights> staged_;
  std::optional<PolicyVersion> swapped_in_;
  bool swapping_ = false;

  std::string process_group_;
  std::stop_source stop_;
  bool receiving_ = false;
  bool leaving_ = false;  // Whether a cancelled receive has yet to end.
  std::int64_t round_invited_ = 0;
  std::int64_t round_begun_ = 0;
  std::int64_t round_done_ = 0;
};

}  // namespace sluice
