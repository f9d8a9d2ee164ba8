#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/supervision.h"
#include "runtime/network/routes.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"

// Between the supervisor and the agents. Each says every tick how things stand, so nothing depends
// on one message, and each is the other's heartbeat.
namespace sluice {

struct Assignment {
  ActorId actor;
  Recovery recovery;
  std::optional<int> gpu{};
  WIRE_FIELDS(actor, recovery, gpu);
};

struct Orders {
  static constexpr MessageType kType{.name = "orders", .numbered = false, .timeless = true};
  std::int64_t revision = 0;
  std::vector<Assignment> actors{};  // These are to run, and no others.
  std::optional<Routes> routes{};    // Unless the agent has reported this revision.
  bool farewell = false;
  WIRE_FIELDS(revision, actors, routes, farewell);
};

struct ProcessReport {
  ActorId actor;
  std::optional<int> pid{};
  std::optional<Death> death{};
  WIRE_FIELDS(actor, pid, death);
};
struct HostReport {
  static constexpr MessageType kType{.name = "host_report", .numbered = false, .timeless = true};
  std::int64_t revision = 0;
  std::vector<ProcessReport> processes{};
  bool leaving = false;  // As soon as its actors have finished what they hold.
  WIRE_FIELDS(revision, processes, leaving);
};

// For the trial's logs/, since a host's own files go when it does.
struct LogText {
  static constexpr MessageType kType{.name = "log_text", .timeless = true};
  std::string actor;
  std::vector<char> text;
  WIRE_FIELDS(actor, text);
};

}  // namespace sluice
