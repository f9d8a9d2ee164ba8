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

// The messages of training. supervision.h and the *_protocol.h files hold the other messages.
//
// A lease is the manager's grant of one prompt to one rollout actor, which is the lease's holder. A
// group is the samples of one prompt. A version is the weights after a given number of steps. A
// message that is not `numbered` is sent once and may be lost.
namespace sluice {

// ---- Rollout and manager

// Asks for `count` more leases. The manager remembers a refused request, and grants the leases once
// it can.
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
  PolicyVersion version;  // Only this version or a newer one may generate the group.
  std::string source{};   // In a mix of data sets, the name of the prompt's.
  WIRE_FIELDS(lease, prompt, server, version, source);
};
struct LeaseRefused {
  static constexpr MessageType kType{.name = "lease_refused", .numbered = false};
  RefusalReason reason = RefusalReason::kNoWeights;
  WIRE_FIELDS(reason);
};
struct LeaseReport {
  LeaseId lease;
  LeaseState state = LeaseState::kScheduled;
  // The lease's load on its server, which is 0 once the group is generated.
  std::int64_t tokens = 0;
  WIRE_FIELDS(lease, state, tokens);
};
// Lists the leases of which the holder has fresh news, and is sent every tick. A lease that goes
// unreported expires.
struct LeaseHeartbeat {
  static constexpr MessageType kType{.name = "lease_heartbeat", .numbered = false};
  std::vector<LeaseReport> leases;
  WIRE_FIELDS(leases);
};
// Ends a lease whose group was filtered out or has failed.
struct GiveUp {
  static constexpr MessageType kType{.name = "give_up", .is_checked = true};
  LeaseId lease;
  Outcome outcome = Outcome::kFailed;
  std::string reason;
  std::optional<VersionRange> versions;
  std::vector<ShownSample> shown{};  // Only a held-out group has these.
  WIRE_FIELDS(lease, outcome, reason, versions, shown);
  [[nodiscard]] bool well_formed() const {
    return outcome == Outcome::kFiltered || outcome == Outcome::kFailed;
  }
};
// The cross-entropy of held-out examples, summed over their targets.
struct HeldOutLoss {
  double sum = 0;
  double tokens = 0;
  WIRE_FIELDS(sum, tokens);
};
// The scores of a held-out group, which is evaluated and not trained on. In a control task, the
// group is one episode.
struct EvalScored {
  static constexpr MessageType kType{"eval_scored"};
  LeaseId lease;
  VersionRange versions;
  Rewards rewards;
  Metrics metrics;
  Rewards judged{};    // The scores that decide whether each sample passes, as in Scored::judged.
  HeldOutLoss loss{};  // SFT measures this, and has no `rewards` unless the row has a reward.
  std::vector<ShownSample> shown{};
  WIRE_FIELDS(lease, versions, rewards, metrics, judged, loss, shown);
};
// Moves the lease's request to another server, unless the group is already generated.
struct Reroute {
  static constexpr MessageType kType{"reroute"};
  LeaseId lease;
  std::string server;
  WIRE_FIELDS(lease, server);
};
// Cancels a lease. The manager sends this to the holder, and also to the learner if the group
// reached the learner too late.
struct Revoke {
  static constexpr MessageType kType{"revoke"};
  LeaseId lease;
  WIRE_FIELDS(lease);
};

// ---- Rollout and its worker
// The worker (python/sluice_worker/serve.py) is the rollout actor's child process. The two are
// replaced together, so no message between them is ever resent.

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
  std::string error{};  // The reason why the prompt's episodes could not start, if they could not.
  WIRE_FIELDS(lease, error);
  static void visit_arrays(auto& self, auto visit) { visit(self.tokens); }
};
// SFT's answer to FetchPrompt. An example has several paths if its chat template rewrites earlier
// turns.
struct Example {
  static constexpr MessageType kType{.name = "example", .numbered = false, .has_arrays = true};
  struct Path {
    int length = 0;
    std::vector<TokenRange> targets;
    WIRE_FIELDS(length, targets);
  };
  LeaseId lease;
  std::vector<Path> paths;
  ShownSample shown;
  Array<Token> tokens;  // Path after path.
  Array<Token> prompt;  // If a reward scores this held-out row, the prompt to sample from.
  WIRE_FIELDS(lease, paths, shown);
  static void visit_arrays(auto& self, auto visit) {
    visit(self.tokens);
    visit(self.prompt);
  }
};
// Asks the worker to answer one turn of an episode. Each FetchPrompt restarts the lease's episodes,
// and `round` tells the new episodes from the earlier ones.
struct PlayTurn {
  static constexpr MessageType kType{.name = "play_turn", .numbered = false};
  int round = 0;
  Turn turn;
  WIRE_FIELDS(round, turn);
};
struct TurnPlayed {
  static constexpr MessageType kType{.name = "turn_played", .numbered = false};
  int round = 0;
  // The observation with which the tools or the environment answer the turn.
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
  std::string error;     // The first failure, if any: one line, then perhaps a traceback.
  std::string filtered;  // The reason why the group was filtered out, if it was.
  Metrics metrics;
  std::vector<ShownSample> shown;
  // Each sample's score from the reward that decides whether a sample passes. The list is empty if
  // no reward decides that.
  Rewards judged{};
  std::vector<int> broken{};  // The samples whose episodes failed.
  WIRE_FIELDS(lease, rewards, error, filtered, metrics, shown, judged, broken);
};

// ---- Rollout and its worker, if the task has an agent
// The worker runs the agent's episodes and turns their API calls into token ids. It sends Scored
// some time after EpisodesEnded, unasked.

struct RunEpisodes {
  static constexpr MessageType kType{.name = "run_episodes", .numbered = false};
  LeaseId lease;
  std::int64_t row = 0;
  bool held_out = false;
  PolicyVersion version;
  WIRE_FIELDS(lease, row, held_out, version);
};
// Asks for one answer to a prompt.
struct ModelCall {
  static constexpr MessageType kType{.name = "model_call", .numbered = false, .has_arrays = true};
  RequestId request;
  int max_new_tokens = 0;
  std::int64_t stream = 0;  // This chooses the random numbers, as Request::first_stream does.
  Array<Token> prompt;
  std::optional<double> temperature{};  // Only the clients of `sluice serve` may choose it.
  WIRE_FIELDS(request, max_new_tokens, stream, temperature);
  static void visit_arrays(auto& self, auto visit) { visit(self.prompt); }
};
struct CallAnswered {
  static constexpr MessageType kType{.name = "call_answered", .numbered = false};
  RequestId request;
  std::vector<Token> tokens;
  std::string refusal{};  // If there are no tokens, this is the server's reason.
  WIRE_FIELDS(request, tokens, refusal);
};
// Every call ends with this, answered or not. The first `tokens` tokens of its answer are trained,
// as part of the episode `sample`.
struct CallEnded {
  static constexpr MessageType kType{.name = "call_ended", .numbered = false};
  RequestId request;
  int sample = 0;
  int tokens = 0;
  WIRE_FIELDS(request, sample, tokens);
};
// Says that an episode starts again, so that none of its earlier answers is trained.
struct EpisodeRestarted {
  static constexpr MessageType kType{.name = "episode_restarted", .numbered = false};
  LeaseId lease;
  int sample = 0;
  WIRE_FIELDS(lease, sample);
};
struct EpisodesEnded {
  static constexpr MessageType kType{.name = "episodes_ended", .numbered = false};
  LeaseId lease;
  WIRE_FIELDS(lease);
};

// ---- Rollout and generation

struct Generate {
  static constexpr MessageType kType{.name = "generate", .has_arrays = true};
  Request request;
  WIRE_FIELDS(request);
  static void visit_arrays(auto& self, auto visit) { Request::visit_arrays(self.request, visit); }
};
// Cancels one call of an agent, or with the id that `request_of` gives, every request of a lease.
struct Cancel {
  static constexpr MessageType kType{"cancel"};
  RequestId request;
  WIRE_FIELDS(request);
};
struct RequestRejected {
  static constexpr MessageType kType{"request_rejected"};
  RequestId request;
  Rejection rejection;
  WIRE_FIELDS(request, rejection);
};
// A server sends this every tick to each rollout actor that has requests on the server.
struct Progress {
  static constexpr MessageType kType{.name = "progress", .numbered = false};
  std::vector<RequestProgress> requests;
  WIRE_FIELDS(requests);
};
// Reports that a sample has ended a turn and waits for an observation.
struct TurnEnded {
  static constexpr MessageType kType{"turn_ended"};
  Turn turn;
  WIRE_FIELDS(turn);
};
// Gives a paused sample its observation, so that generation goes on.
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

// ---- Generation and manager
// In a control task, each rollout actor is its own server.

// A server sends this every tick and after each weight swap. The first one registers the server
// with the manager.
struct Serving {
  static constexpr MessageType kType{.name = "serving", .numbered = false};
  std::optional<PolicyVersion> version;
  std::int64_t other_requests = 0;  // The server's load from outside this trial, in groups.
  // The same load, in tokens.
  std::int64_t other_tokens = 0;
  WIRE_FIELDS(version, other_requests, other_tokens);
};
struct LoadWeights {
  static constexpr MessageType kType{"load_weights"};
  PublishedWeights weights;
  WIRE_FIELDS(weights);
};

// ---- Generation and learner, if weights are broadcast

// A server sends this every tick and after each round, which is one broadcast of one version. A
// server that sends it is included in the next process group.
struct BroadcastReady {
  static constexpr MessageType kType{.name = "broadcast_ready", .numbered = false};
  std::int64_t round = 0;  // The last round that the server completed.
  WIRE_FIELDS(round);
};
// Invites a server to receive a round, and gives the server its rank in the process group.
struct BroadcastBegin {
  static constexpr MessageType kType{.name = "broadcast_begin", .is_checked = true};
  std::int64_t round = 0;
  GroupRank group_rank;
  PolicyVersion version;
  // The start number of the invited process. Its replacement may get this message too, and must
  // ignore it.
  std::int64_t start = 0;
  WIRE_FIELDS(round, group_rank, version, start);
  [[nodiscard]] bool well_formed() const { return group_rank.well_formed(); }
};
// Confirms that every member completed the round. A server must not serve the round's weights
// before this, because NCCL can deliver garbage and report success to the neighbour of a member
// that aborts.
struct BroadcastCommit {
  static constexpr MessageType kType{"broadcast_commit"};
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

// If a server and the learner take turns on one GPU, this ends the server's turn. The server frees
// its cache, answers Suspended, and leaves the weights alone until the next round is committed.
struct Suspend {
  static constexpr MessageType kType{"suspend"};
  std::int64_t round = 0;  // The latest round of broadcasting.
  WIRE_FIELDS(round);
};

// A replacement may get a Suspend that was meant for its predecessor, so the answer names the
// round.
struct Suspended {
  static constexpr MessageType kType{"suspended"};
  std::int64_t round = 0;
  WIRE_FIELDS(round);
};

// ---- To and from the learner

// Carries a scored group from a rollout actor to the learner.
struct GroupReady {
  static constexpr MessageType kType{.name = "group_ready", .has_arrays = true, .is_checked = true};
  LeaseId lease;
  PromptId prompt;
  Group group;
  Metrics metrics;
  std::vector<ShownSample> shown;
  std::string source{};  // As in Grant.
  WIRE_FIELDS(lease, prompt, group, metrics, shown, source);
  static void visit_arrays(auto& self, auto visit) { visit_arrays_of(self.group, visit); }
  [[nodiscard]] bool well_formed() const { return is_well_formed(group); }
};
// Tells the manager that the learner has the lease's group.
struct GroupStored {
  static constexpr MessageType kType{"group_stored"};
  LeaseId lease;
  VersionRange versions;
  WIRE_FIELDS(lease, versions);
};
// Adds stored groups to a step's batch.
struct Train {
  static constexpr MessageType kType{"train"};
  Step step;
  std::vector<LeaseId> leases;
  // Whether these groups complete the batch.
  bool complete = false;
  WIRE_FIELDS(step, leases, complete);
};
// With fixed versions, an update waits for this message, which says that the servers have no more
// use for the present weights. `ahead` lists the stored groups of later steps, in their order.
struct AllowUpdate {
  static constexpr MessageType kType{"allow_update"};
  std::vector<LeaseId> ahead;
  WIRE_FIELDS(ahead);
};
// Reports that the learner is idle until the batch has more than `groups` groups. The manager uses
// this only for metrics.
struct CaughtUp {
  static constexpr MessageType kType{.name = "caught_up", .numbered = false};
  Step step;
  std::int64_t groups = 0;
  WIRE_FIELDS(step, groups);
};
// Tells the manager that a step is trained and that its weights are available.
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

// Carries several of the small messages that come with every lease under one header (see
// runtime/actor/reliable_channel.h). A batched message may have neither arrays nor `well_formed`.
struct MessageBatch {
  static constexpr MessageType kType{"message_batch"};
  // The limit lets the receiver start on one batch while the next is being written.
  static constexpr std::size_t kMaxSent = 64;
  using One = std::variant<AskLeases, Grant, GroupStored, Train>;
  std::vector<One> messages;
  WIRE_FIELDS(messages);
};

using Message = std::variant<
    Heartbeat, Recover, Probe, ProbeAck, AskLeases, Grant, LeaseRefused, LeaseHeartbeat, GiveUp,
    Revoke, FetchPrompt, Prompt, Score, Scored, Generate, Cancel, RequestRejected, Progress,
    Generated, Serving, LoadWeights, GroupReady, GroupStored, Train, Published, StepNotFinite,
    Restore, Restored, CannotRestore, Begin, StepTrained, PromptUntrained, TensorsWritten,
    CannotWrite, Committed, StopTraining, Stopped, Lost, WorkerReport, Waiting, LearnerWaitReport,
    Warning, FatalError, BroadcastReady, BroadcastBegin, BroadcastCommit, MissedRound,
    DestroyProcessGroup, ShardLoaded, AssignGroup, BatchEnds, ReadyToUpdate, Update, TakeSnapshot,
    WriteShard, ShardWritten, LiveSettings, Reroute, DesiredState, HostReport, LogText,
    FaultyRolloutActor, CaughtUp, EvalScored, Evaluated, PlayTurn, TurnPlayed, DropEpisodes,
    TurnEnded, Continue, MessageBatch, GatherWeights, Suspend, Suspended, RunEpisodes, ModelCall,
    CallAnswered, CallEnded, EpisodeRestarted, EpisodesEnded, Example, AllowUpdate, HeldOutSamples,
    CallDemand, CallQuota>;
using Outbox = BasicOutbox<Message>;

// Turns `earlier` into a MessageBatch that ends with `later`. Returns false if the two cannot go in
// one batch.
bool append_to_batch(Message& earlier, const Message& later);
// Returns the messages in a MessageBatch, and an empty list for any other message.
std::vector<Message> unbatch(const Message& message);

// A lease's generation requests have the lease's number as their group.
inline RequestId request_of(LeaseId lease) { return {lease.value}; }
inline LeaseId lease_of(RequestId request) { return {request.group}; }

}  // namespace sluice
