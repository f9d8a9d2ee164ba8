#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/supervision.h"
#include "runtime/network/routes.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"

// The messages between the supervisor and the agents, each of which runs actors on one host. Both
// sides send their whole state every tick, so nothing depends on any one message, and the messages
// also serve as heartbeats.
namespace sluice {

// An actor that a host is to run, and the recovery (the numbered start from a checkpoint) in which
// the actor begins.
struct Assignment {
  ActorId actor;
  Recovery recovery;
  std::optional<int> gpu{};
  WIRE_FIELDS(actor, recovery, gpu);
};

struct DesiredState {
  static constexpr MessageType kType{
      .name = "desired_state", .numbered = false, .any_recovery = true};
  // The revision rises whenever the placement of actors changes.
  std::int64_t revision = 0;
  std::vector<Assignment> actors{};  // The agent must run these actors and no others.
  // The routes are omitted once the agent has reported this revision.
  std::optional<Routes> routes{};
  // Whether the agent is to end its actors and leave.
  bool shut_down = false;
  WIRE_FIELDS(revision, actors, routes, shut_down);
};

struct ProcessReport {
  ActorId actor;
  std::optional<int> pid{};
  std::optional<ExitInfo> death{};
  WIRE_FIELDS(actor, pid, death);
};
struct HostReport {
  static constexpr MessageType kType{
      .name = "host_report", .numbered = false, .any_recovery = true};
  // The revision of the last DesiredState that the agent has carried out.
  std::int64_t revision = 0;
  std::vector<ProcessReport> processes{};
  bool leaving = false;  // Whether the host is to leave once its actors have finished their work.
  WIRE_FIELDS(revision, processes, leaving);
};

// Carries log text to the trial's logs/ folder, because a host's own files are lost with the host.
struct LogText {
  static constexpr MessageType kType{.name = "log_text", .any_recovery = true};
  std::string actor;
  std::vector<char> text;
  WIRE_FIELDS(actor, text);
};

}  // namespace sluice
