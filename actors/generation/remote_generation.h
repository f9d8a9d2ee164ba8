#pragma once

#include <map>
#include <set>
#include <variant>

#include "actors/generation/requesters.h"
#include "actors/generation/sglang_server.h"
#include "actors/generation/weight_receiver.h"
#include "generation/scheduler/model_limits.h"

namespace sluice {

// A generation server that has an SGLang server do the work. Each sample is a series of calls: an
// update aborts the one under way, and the next goes on from its tokens.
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
    // When it was made. The server may hold it until after an update, so its tokens are no older.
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
  WeightReceiver receiver_{Transport::kSharedMemory};

  Requesters requesters_;
  std::map<RequestId, Samples> groups_;
  std::set<SampleId> ready_;    // For their next call.
  std::set<SampleId> resting_;  // Until the next tick, since their last call failed.
  std::map<SampleId, Instant> failing_since_;
  std::map<CallId, Call> calls_;
  Instant last_answer_;  // Or when there last was no call.

  sglang::Load own_peak_;  // Since the server's metrics were last read.
  sglang::Load others_;    // What those had beyond it.
};

}  // namespace sluice
