#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "actors/protocol/host_protocol.h"
#include "actors/protocol/lease.h"
#include "actors/protocol/rank_protocol.h"
#include "actors/protocol/supervision.h"
#include "generation/jobs.h"
#include "generation/scheduler/request.h"
#include "rollout/trajectory.h"
#include "runtime/actor/actor.h"
#include "runtime/actor/heartbeat.h"
#include "runtime/actor/reliable_channel.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"
#include "trial/records.h"

// The messages of training; supervision.h and the other *_protocol.h have the rest.
namespace sluice {

// ---- Rollout and manager

// An ask that is refused stays with the manager, which grants it once it can.
struct AskLeases {
  static constexpr MessageType kType{"ask_leases"};
  int count = 0;
  WIRE_FIELDS(count);
};
struct Grant {
  static constexpr MessageType kType{"grant"};
  LeaseId lease;
  PromptId prompt;
  std::string server;
  PolicyVersion version;  // Only these weights or newer ones may generate it.
  WIRE_FIELDS(lease, prompt, server, version);
};
struct Refusal {
  static constexpr MessageType kType{.name = "refusal", .numbered = false};
  Obstacle obstacle = Obstacle::kNoWeights;
  WIRE_FIELDS(obstacle);
};
struct LeaseReport {
  LeaseId lease;
  LeaseState state = LeaseState::kScheduled;
  std::int64_t tokens = 0;  // Its load on its server; none once it is generated.
  WIRE_FIELDS(lease, state, tokens);
};
// Every tick: the leases of which the holder has fresh news. One that goes unreported expires.
struct Holding {
  static constexpr MessageType kType{.name = "holding", .numbered = false};
  std::vector<LeaseReport> leases;
  WIRE_FIELDS(leases);
};
struct GiveUp {
  static constexpr MessageType kType{.name = "give_up", .is_checked = true};
  LeaseId lease;
  Outcome outcome = Outcome::kFailed;
  std::string reason;
  std::optional<VersionRange> versions;
  WIRE_FIELDS(lease, outcome, reason, versions);
  [[nodiscard]] bool well_formed() const {
    return outcome == Outcome::kFiltered || outcome == Outcome::kFailed;
  }
};
// A held-out group, which is not trained. A control task's is one episode.
struct Graded {
  static constexpr MessageType kType{"graded"};
  LeaseId lease;
  VersionRange versions;
  Rewards rewards;
  Metrics metrics;
  Rewards judged{};  // As in Scored.
  WIRE_FIELDS(lease, versions, rewards, metrics, judged);
};
// Another server is to generate it, unless that is done.
struct Reroute {
  static constexpr MessageType kType{"reroute"};
  LeaseId lease;
  std::string server;
  WIRE_FIELDS(lease, server);
};
// The lease is void. To its holder, and to the learner if the group got there too late.
struct Revoke {
  static constexpr MessageType kType{"revoke"};
  LeaseId lease;
  WIRE_FIELDS(lease);
};

// ---- Rollout and its worker. python/sluice_worker/serve.py has the other end. They are parent
// and child, and are replaced together, so nothing between them is sent again.

struct FetchPrompt {
  static constexpr MessageType kType{.name = "fetch_prompt", .numbered = false};
  LeaseId lease;
  std::int64_t row = 0;
  bool held_out = false;
  WIRE_FIELDS(lease, row, held_out);
};
struct Prompt {
  static constexpr MessageType kType{.name = "prompt", .numbered = false, .has_arrays = true};
  LeaseId lease;
  Array<Token> tokens;
  std::string error{};  // Why its episodes could not start.
  WIRE_FIELDS(lease, error);
  static void visit_arrays(auto& self, auto visit) { visit(self.tokens); }
};
// Each FetchPrompt begins the lease's episodes anew. `round` tells them from the earlier ones.
struct PlayTurn {
  static constexpr MessageType kType{.name = "play_turn", .numbered = false};
  int round = 0;
  Turn turn;
  WIRE_FIELDS(round, turn);
};
struct TurnPlayed {
  static constexpr MessageType kType{.name = "turn_played", .numbered = false};
  int round = 0;
  Turn reply;
  WIRE_FIELDS(round, reply);
};
struct DropEpisodes {
  static constexpr MessageType kType{.name = "drop_episodes", .numbered = false};
  LeaseId lease;
  WIRE_FIELDS(lease);
};
struct Score {
  static constexpr MessageType kType{
      .name = "score", .numbered = false, .has_arrays = true, .is_checked = true};
  LeaseId lease;
  std::int64_t row = 0;
  PolicyVersion version;
  Completions completions;
  bool held_out = false;
  WIRE_FIELDS(lease, row, version, completions, held_out);
  static void visit_arrays(auto& self, auto visit) {
    Completions::visit_arrays(self.completions, visit);
  }
  [[nodiscard]] bool well_formed() const { return completions.well_formed(); }
};
struct Scored {
  static constexpr MessageType kType{.name = "scored", .numbered = false};
  LeaseId lease;
  Rewards rewards;
  std::string error;     // Of the first failure, if any: one line, then perhaps a traceback.
  std::string filtered;  // Why the group is not to be trained, if so.
  Metrics metrics;
  std::vector<ShownSample> shown;
  // Each sample's score by the reward that decides whether it passes. It is empty if none does.
  Rewards judged{};
  WIRE_FIELDS(lease, rewards, error, filtered, metrics, shown, judged);
};

// ---- Rollout and generation

struct Generate {
  static constexpr MessageType kType{.name = "generate", .has_arrays = true};
  Request request;
  WIRE_FIELDS(request);
  static void visit_arrays(auto& self, auto visit) { Request::visit_arrays(self.request, visit); }
};
struct Cancel {
  static constexpr MessageType kType{"cancel"};
  RequestId request;
  WIRE_FIELDS(request);
};
struct Rejected {
  static constexpr MessageType kType{"rejected"};
  RequestId request;
  Rejection rejection;
  WIRE_FIELDS(request, rejection);
};
// Every tick, to each actor that has requests there.
struct Progress {
  static constexpr MessageType kType{.name = "progress", .numbered = false};
  std::vector<RequestProgress> requests;
  WIRE_FIELDS(requests);
};
struct TurnEnded {
  static constexpr MessageType kType{"turn_ended"};
  Turn turn;
  WIRE_FIELDS(turn);
};
struct Continue {
  static constexpr MessageType kType{"continue"};
  Turn reply;
  WIRE_FIELDS(reply);
};
struct Generated {
  static constexpr MessageType kType{.name = "generated", .has_arrays = true, .is_checked = true};
  RequestId request;
  Completions completions;
  WIRE_FIELDS(request, completions);
  static void visit_arrays(auto& self, auto visit) {
    Completions::visit_arrays(self.completions, visit);
  }
  [[nodiscard]] bool well_formed() const { return completions.well_formed(); }
};

// ---- Generation and manager. For a control task, each rollout actor is its own server.

// Every tick, and after each swap. The first one lists the server.
struct Serving {
  static constexpr MessageType kType{.name = "serving", .numbered = false};
  std::optional<PolicyVersion> version;
  std::int64_t other_requests = 0;  // Its load besides this trial's, in groups and in tokens.
  std::int64_t other_tokens = 0;
  WIRE_FIELDS(version, other_requests, other_tokens);
};
struct LoadWeights {
  static constexpr MessageType kType{"load_weights"};
  PublishedWeights weights;
  WIRE_FIELDS(weights);
};

// ---- Generation and learner, if weights are broadcast

// Every tick, and after each round. A server that sends it is in the next team.
struct Listening {
  static constexpr MessageType kType{.name = "listening", .numbered = false};
  std::int64_t round = 0;  // The last that it saw to its end.
  WIRE_FIELDS(round);
};
struct Incoming {
  static constexpr MessageType kType{.name = "incoming", .is_checked = true};
  std::int64_t round = 0;
  GroupRank group_rank;
  PolicyVersion version;
  WIRE_FIELDS(round, group_rank, version);
  [[nodiscard]] bool well_formed() const { return group_rank.well_formed(); }
};
// Every member saw the round to its end. Until then what it brought may not be served, since NCCL
// can report success for garbage to the neighbour of a member that aborts.
struct RoundWhole {
  static constexpr MessageType kType{"round_whole"};
  std::int64_t round = 0;
  WIRE_FIELDS(round);
};
struct MissedRound {
  static constexpr MessageType kType{"missed_round"};
  std::int64_t round = 0;
  std::string cause;
  WIRE_FIELDS(round, cause);
};
struct DestroyProcessGroup {
  static constexpr MessageType kType{"destroy_process_group"};
  WIRE_FIELDS();
};

// ---- To and from the learner

struct GroupReady {
  static constexpr MessageType kType{.name = "group_ready", .has_arrays = true, .is_checked = true};
  LeaseId lease;
  PromptId prompt;
  Group group;
  Metrics metrics;
  std::vector<ShownSample> shown;
  WIRE_FIELDS(lease, prompt, group, metrics, shown);
  static void visit_arrays(auto& self, auto visit) { visit_arrays_of(self.group, visit); }
  [[nodiscard]] bool well_formed() const { return is_well_formed(group); }
};
struct GroupStored {
  static constexpr MessageType kType{"group_stored"};
  LeaseId lease;
  VersionRange versions;
  WIRE_FIELDS(lease, versions);
};
// More groups for a step's batch.
struct Train {
  static constexpr MessageType kType{"train"};
  Step step;
  std::vector<LeaseId> leases;
  bool complete = false;
  WIRE_FIELDS(step, leases, complete);
};
// The learner has nothing to do until the batch has more than these groups. It serves the metrics
// alone.
struct CaughtUp {
  static constexpr MessageType kType{.name = "caught_up", .numbered = false};
  Step step;
  std::int64_t groups = 0;
  WIRE_FIELDS(step, groups);
};
struct Published {
  static constexpr MessageType kType{"published"};
  PublishedWeights weights;
  StepSummary summary;
  bool checkpoint_follows = false;
  double copying_seconds = 0;
  WIRE_FIELDS(weights, summary, checkpoint_follows, copying_seconds);
};
struct StepNotFinite {
  static constexpr MessageType kType{"step_not_finite"};
  Step step;
  WIRE_FIELDS(step);
};

// The small messages that come with every lease, under one header (see reliable_channel.h). None of
// them may have arrays, or a `well_formed`.
struct MessageBatch {
  static constexpr MessageType kType{"message_batch"};
  static constexpr std::size_t kMostSent = 64;  // The reader starts on them while more are written.
  using One = std::variant<AskLeases, Grant, GroupStored, Train>;
  std::vector<One> messages;
  WIRE_FIELDS(messages);
};

using Message =
    std::variant<Heartbeat, Recover, Probe, Receipt, AskLeases, Grant, Refusal, Holding, GiveUp,
                 Revoke, FetchPrompt, Prompt, Score, Scored, Generate, Cancel, Rejected, Progress,
                 Generated, Serving, LoadWeights, GroupReady, GroupStored, Train, Published,
                 StepNotFinite, Restore, Restored, CannotRestore, Begin, StepTrained,
                 PromptUntrained, TensorsWritten, CannotWrite, Committed, StopTraining, Stopped,
                 Lost, WorkerReport, Waiting, HeldUp, Warning, CannotGoOn, Listening, Incoming,
                 RoundWhole, MissedRound, DestroyProcessGroup, ShardLoaded, Share, BatchEnds,
                 ReadyToUpdate, Update, TakeSnapshot, WriteShard, ShardWritten, Tune, Reroute,
                 Orders, HostReport, LogText, Unfit, CaughtUp, Graded, Evaluated, PlayTurn,
                 TurnPlayed, DropEpisodes, TurnEnded, Continue, MessageBatch>;
using Outbox = BasicOutbox<Message>;

// Makes `earlier` a MessageBatch that ends with `later`, if both may go in one.
bool gather(Message& earlier, const Message& later);
std::vector<Message> scatter(const Message& message);  // Empty unless it is a MessageBatch.

// A lease makes one request, under its own number.
inline RequestId request_of(LeaseId lease) { return {lease.value}; }
inline LeaseId lease_of(RequestId request) { return {request.value}; }

}  // namespace sluice
