#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "actors/protocol/routing.h"
#include "actors/protocol/status.h"
#include "generation/jobs.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"
#include "runtime/wire/packet.h"
#include "trial/checkpoint.h"
#include "trial/checksums.h"
#include "trial/records.h"

// The messages to and from the supervisor, which replaces lost actors, writes the journal (the
// trial's metrics, ledger and samples files) and commits checkpoints.
namespace sluice {

// ---- Starting
// A first start, a resume and a recovery (a return to the last checkpoint after a failure) all go
// the same way: the learner loads its weights, and then the manager begins.

struct Restore {
  static constexpr MessageType kType{"restore"};
  Step step;
  WIRE_FIELDS(step);
};
struct Restored {
  static constexpr MessageType kType{"restored"};
  PublishedWeights weights;
  // The versions of the groups that came with the checkpoint. The learner has them as leases 1, 2
  // and so on.
  std::vector<VersionRange> stored{};
  WIRE_FIELDS(weights, stored);
};
struct CannotRestore {
  static constexpr MessageType kType{"cannot_restore"};
  std::string damage;
  WIRE_FIELDS(damage);
};
struct Begin {
  static constexpr MessageType kType{"begin"};
  PublishedWeights weights;
  DataPosition data;
  // Whether these weights are due for an evaluation that is not yet recorded.
  bool evaluates = false;
  std::vector<VersionRange> stored{};  // As in Restored. They are of the first unfinished prompts.
  WIRE_FIELDS(weights, data, evaluates, stored);
};

// The settings that can change while a trial runs. The supervisor sends them to the manager before
// Begin and after each change.
struct LiveSettings {
  static constexpr MessageType kType{"live_settings"};
  Routing routing = Routing::kLeastTokens;
  std::optional<int> max_concurrent{};
  std::vector<std::string> servers{};  // The generation servers that have a host.
  // Whether the first lease waits for every server to have weights, rather than for any one server.
  bool await_all_servers = true;
  std::set<ActorId> draining{};  // The actors that must get no more work.
  bool several_hosts = false;
  bool operator==(const LiveSettings&) const = default;
  WIRE_FIELDS(routing, max_concurrent, servers, await_all_servers, draining, several_hosts);
};

// ---- The journal and checkpoints

struct StepTrained {
  static constexpr MessageType kType{"step_trained"};
  StepRecord record;
  DataPosition data;
  bool checkpoint_follows = false;
  WIRE_FIELDS(record, data, checkpoint_follows);
};
struct Evaluated {
  static constexpr MessageType kType{"evaluated"};
  EvalRow row;
  WIRE_FIELDS(row);
};
// The manager sends this for each held-out group, before the evaluation's Evaluated.
struct HeldOutSamples {
  static constexpr MessageType kType{"held_out_samples"};
  Step step;
  PromptId prompt;
  std::vector<ShownSample> shown;
  WIRE_FIELDS(step, prompt, shown);
};
struct PromptUntrained {
  static constexpr MessageType kType{"prompt_untrained"};
  LedgerRow row;
  WIRE_FIELDS(row);
};
struct TensorsWritten {
  static constexpr MessageType kType{"tensors_written"};
  Step step;
  Checksums checksums;
  WIRE_FIELDS(step, checksums);
};
struct CannotWrite {
  static constexpr MessageType kType{"cannot_write"};
  std::string cause;
  WIRE_FIELDS(cause);
};
// Tells the learner that the checkpoint is committed, so that the learner may write the next one.
struct Committed {
  static constexpr MessageType kType{"committed"};
  WIRE_FIELDS();
};

// Tells the learner to apply no further update. The learner answers with Stopped, and checkpoints
// the step that the answer names.
struct StopTraining {
  static constexpr MessageType kType{"stop_training"};
  WIRE_FIELDS();
};
struct Stopped {
  static constexpr MessageType kType{"stopped"};
  Step step;
  WIRE_FIELDS(step);
};

// ---- Trouble

inline std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

struct ExitInfo {
  std::string cause;
  bool is_fatal = false;   // Whether a replacement would die in the same way.
  bool explained = false;  // Whether the process reported the cause itself.
  WIRE_FIELDS(cause, is_fatal, explained);
};

// Tells the manager that a rollout actor or a generation server is gone. The learner is also told
// when a server is gone.
struct Lost {
  static constexpr MessageType kType{"lost"};
  ActorId actor;
  std::string cause;
  // Whether a prompt may be the cause, because the process was a server or a worker, both of which
  // compute on prompts.
  bool by_a_prompt = false;
  WIRE_FIELDS(actor, cause, by_a_prompt);
};
// Each rollout actor sends this every tick, to report on its worker (its child process).
struct WorkerReport {
  static constexpr MessageType kType{.name = "worker_report", .numbered = false};
  int pid = 0;
  bool ready = false;
  double silent_seconds = 0;
  std::optional<ExitInfo> death{};
  WIRE_FIELDS(pid, ready, silent_seconds, death);
};
// These two messages share out a reward's `max_concurrent` among the workers, and pass through each
// worker's rollout actor. Both are sent every tick, and name rewards by their functions' names.
struct CallDemand {
  static constexpr MessageType kType{
      .name = "call_demand", .numbered = false, .any_recovery = true};
  struct Calls {
    int limit = 0;   // The reward's limit for the whole trial.
    int wanted = 0;  // The calls that are running, or that only wait for a larger quota.
    int running = 0;
    WIRE_FIELDS(limit, wanted, running);
  };
  std::int64_t quota_number = 0;  // The number of the CallQuota that the worker obeys.
  std::map<std::string, Calls> rewards;
  WIRE_FIELDS(quota_number, rewards);
};
struct CallQuota {
  static constexpr MessageType kType{.name = "call_quota", .numbered = false, .any_recovery = true};
  // The start number of the rollout actor. Its replacement may get this message too, and must
  // ignore it.
  std::int64_t start = 0;
  std::int64_t number = 0;  // This rises whenever `calls` changes.
  std::map<std::string, int> calls;
  WIRE_FIELDS(start, number, calls);
};
// The manager sends this every tick, to say what the trial is waiting for.
struct Waiting {
  static constexpr MessageType kType{.name = "waiting", .numbered = false};
  Wait wait;
  LeaseCounts leases;
  std::set<std::string> productive;  // The actors that have finished a group since the last report.
  std::set<ActorId> drained{};       // The draining actors that have no work left.
  bool for_rewards = false;  // The batch is short, and most groups in flight are being scored.
  WIRE_FIELDS(wait, leases, productive, drained, for_rewards);
};
// The learner sends this every tick, because it knows better than the manager which actor holds up
// learning or publishing.
struct LearnerWaitReport {
  static constexpr MessageType kType{.name = "learner_wait_report", .numbered = false};
  std::optional<Wait> learning;
  std::optional<Wait> publishing;
  WIRE_FIELDS(learning, publishing);
};
// The manager sends this when a rollout actor fails groups that other rollout actors can score.
struct FaultyRolloutActor {
  static constexpr MessageType kType{"faulty_rollout_actor"};
  ActorId actor;
  std::string reason;
  WIRE_FIELDS(actor, reason);
};
struct Warning {
  static constexpr MessageType kType{"warning"};
  std::string text;
  WIRE_FIELDS(text);
};
// Asks the supervisor to end the trial as failed.
struct FatalError {
  static constexpr MessageType kType{"fatal_error"};
  std::string cause;
  WIRE_FIELDS(cause);
};

}  // namespace sluice
