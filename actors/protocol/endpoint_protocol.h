#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "actors/protocol/host_protocol.h"
#include "runtime/cluster/placer.h"
#include "runtime/wire/message_type.h"

// What agents and commands ask at a trial's one published address, each with its answer. Any may be
// Refused, and asking again does no harm.
namespace sluice {

struct Hello {
  static constexpr MessageType kType{"hello"};
  WIRE_FIELDS();
};
struct JoinInfo {
  static constexpr MessageType kType{"welcome"};
  std::string release;
  std::string folder;              // The trial's, on the launcher's machine.
  std::string address;             // What live/address there says.
  std::string stream;              // Where these are fetched:
  std::vector<std::string> files;  // of the trial, by their paths within it;
  std::vector<std::string> data;   // and the user's, by their absolute ones.
  std::vector<std::string> code;
  WIRE_FIELDS(release, folder, address, stream, files, data, code);
};

struct Join {
  static constexpr MessageType kType{"join"};
  std::string name;
  bool any_name = false;  // If that one is taken.
  std::string relay;
  Capacity capacity;
  WIRE_FIELDS(name, any_name, relay, capacity);
};
struct Admitted {
  static constexpr MessageType kType{"admitted"};
  ActorId agent;
  std::string relay;  // The launcher's.
  WIRE_FIELDS(agent, relay);
};

struct Leave {
  static constexpr MessageType kType{"leave"};
  ActorId agent;
  std::vector<LogText> logs;
  WIRE_FIELDS(agent, logs);
};
struct Change {
  static constexpr MessageType kType{"change"};
  std::optional<int> rollout_count;
  std::optional<int> generation_count;
  std::vector<std::string> settings;  // key=value
  WIRE_FIELDS(rollout_count, generation_count, settings);
};
struct Done {
  static constexpr MessageType kType{"done"};
  std::string text;
  WIRE_FIELDS(text);
};

struct Refused {
  static constexpr MessageType kType{"refused"};
  std::string reason;
  bool for_now = false;
  WIRE_FIELDS(reason, for_now);
};

using EndpointMessage = std::variant<Hello, JoinInfo, Join, Admitted, Leave, Change, Done, Refused>;

}  // namespace sluice
