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

// The messages to and from the supervisor.
namespace sluice {

// ---- A start, a resume and a recovery alike: the learner loads, and then the manager begins.

struct Restore {
  static constexpr MessageType kType{"restore"};
  Step step;
  WIRE_FIELDS(step);
};
struct Restored {
  static constexpr MessageType kType{"restored"};
  PublishedWeights weights;
  WIRE_FIELDS(weights);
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
  bool evaluates = false;  // Those weights' evaluation is due, and is not on record.
  WIRE_FIELDS(weights, data, evaluates);
};

// What can change while a trial runs. To the manager, before Begin and after each change.
struct Tune {
  static constexpr MessageType kType{"tune"};
  Routing routing = Routing::kLeastTokens;
  std::optional<int> max_concurrent{};
  std::vector<std::string> servers{};  // That have a host.
  bool await_all_servers = true;       // Before the first lease. Otherwise one will do.
  std::set<ActorId> draining{};        // These get no more work.
  bool several_hosts = false;
  bool operator==(const Tune&) const = default;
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
// The learner may write the next checkpoint's tensors.
struct Committed {
  static constexpr MessageType kType{"committed"};
  WIRE_FIELDS();
};

// The learner applies no further update, and checkpoints the step that it answers with.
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

struct Death {
  std::string cause;
  bool is_fatal = false;   // A successor would meet the same end.
  bool explained = false;  // The cause is in its own words.
  WIRE_FIELDS(cause, is_fatal, explained);
};

// To the manager, of a rollout actor or a server; of a server, to the learner too.
struct Lost {
  static constexpr MessageType kType{"lost"};
  ActorId actor;
  std::string cause;
  bool by_a_prompt = false;  // Perhaps: it was a server or a worker, which compute on prompts.
  WIRE_FIELDS(actor, cause, by_a_prompt);
};
// Every tick, from each rollout actor.
struct WorkerReport {
  static constexpr MessageType kType{.name = "worker_report", .numbered = false};
  int pid = 0;
  bool ready = false;
  double silent_seconds = 0;
  std::optional<Death> death{};
  WIRE_FIELDS(pid, ready, silent_seconds, death);
};
// Every tick, from the manager.
struct Waiting {
  static constexpr MessageType kType{.name = "waiting", .numbered = false};
  Wait wait;
  LeaseSurvey leases;
  std::set<std::string> productive;  // The actors that have finished a group since the last.
  std::set<ActorId> drained{};       // Of those draining, the ones that hold nothing.
  bool for_rewards = false;  // The batch is short, and most groups in flight are being scored.
  WIRE_FIELDS(wait, leases, productive, drained, for_rewards);
};
// Every tick, from the learner, which knows better than the manager whom these wait for.
struct HeldUp {
  static constexpr MessageType kType{.name = "held_up", .numbered = false};
  std::optional<Wait> learning;
  std::optional<Wait> publishing;
  WIRE_FIELDS(learning, publishing);
};
// From the manager: this rollout actor fails groups that others can score.
struct Unfit {
  static constexpr MessageType kType{"unfit"};
  ActorId actor;
  std::string reason;
  WIRE_FIELDS(actor, reason);
};
struct Warning {
  static constexpr MessageType kType{"warning"};
  std::string text;
  WIRE_FIELDS(text);
};
struct CannotGoOn {
  static constexpr MessageType kType{"cannot_go_on"};
  std::string cause;
  WIRE_FIELDS(cause);
};

}  // namespace sluice
