#pragma once

#include <map>
#include <set>
#include <variant>

#include "actors/generation/requesters.h"
#include "actors/generation/sglang_server.h"
#include "actors/generation/weight_receiver.h"
#include "generation/scheduler/model_limits.h"

namespace sluice {

// A generation actor that forwards its requests to an SGLang server over HTTP. Each sample is a
// series of calls: a weight update aborts the call in progress, and the next call continues from
// the tokens so far.
class RemoteGeneration {
 public:
  static constexpr ActorTraits kTraits{
      .recovers = true, .compute_lane = true, .transfer_lane = true};
  using Inbox = std::variant<Generate, Continue, Cancel, LoadWeights>;

  RemoteGeneration(const SglangServer::Settings& settings, ModelLimits limits, int group_size,
                   Recovery recovery);

  void on(const ActorId& from, const Generate& generate, Instant now, Outbox& out);
  void on(const ActorId& from, const Continue& next, Instant now, Outbox& out);
  void on(const ActorId& from, const Cancel& cancel, Instant now, Outbox& out);
  void on(const ActorId& from, const LoadWeights& load, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);
  void recover(Outbox& out);

  [[nodiscard]] std::vector<HttpOutbox::Order> next_calls();
  void finished(const HttpReply& reply, Instant now, Outbox& out);

  [[nodiscard]] std::optional<std::variant<CacheOnDiskJob>> next_job();
  void finished(const CachedOnDisk& cached, Instant now, Outbox& out);
  [[nodiscard]] std::optional<std::variant<FetchJob>> next_transfer_job();
  void finished(const Staged& staged, Instant /*now*/, Outbox& out) {
    receiver_.finished(staged, out);
  }

 private:
  using SampleId = std::pair<RequestId, int>;

  struct Call {
    SampleId sample;
    // The version of the weights when the call was made. SGLang may hold the call until after an
    // update, so the call's tokens come from this version or a newer one.
    PolicyVersion version;
  };

  void take_tokens(const Call& call, const HttpReply& reply, Instant now, Outbox& out);
  void try_again(const Call& call, const std::string& trouble, Instant now);
  void move_on(SampleId sample, Outbox& out);
  void drop_unanswered(Instant now, Outbox& out);
  void drop(RequestId id);
  void note_load();
  void report(Outbox& out) const;

  Deadlines deadlines_;
  ModelLimits limits_;
  int group_size_;
  Recovery recovery_;
  HttpOutbox http_;
  SglangServer server_;
  WeightReceiver receiver_{WeightReceiver::Settings()};

  Requesters requesters_;
  std::map<RequestId, Samples> groups_;
  std::set<SampleId> ready_;    // The samples that are ready for their next call.
  std::set<SampleId> resting_;  // The samples whose last call failed. They wait for the next tick.
  std::map<SampleId, Instant> failing_since_;
  std::map<CallId, Call> calls_;
  Instant last_answer_;  // The last time that a call was answered or that no call was open.

  sglang::Load own_peak_;  // This trial's peak load since SGLang's metrics were last read.
  sglang::Load others_;    // The load that those metrics showed beyond this trial's peak.
};

}  // namespace sluice
