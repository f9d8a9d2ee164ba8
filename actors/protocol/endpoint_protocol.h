#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "actors/protocol/host_protocol.h"
#include "runtime/cluster/placer.h"
#include "runtime/wire/message_type.h"

// The requests that agents and commands make at a trial's control endpoint (its one published
// address), each followed by its answer. An agent is the process that offers a further host to the
// trial. Any request may be answered with Refused, and repeating a request does no harm.
namespace sluice {

struct Hello {
  static constexpr MessageType kType{"hello"};
  WIRE_FIELDS();
};
// The answer to Hello: what an agent must know and fetch before it joins.
struct JoinInfo {
  static constexpr MessageType kType{"welcome"};
  std::string release;
  std::string folder;              // The trial's folder on the launcher's machine.
  std::string address;             // The address that the file live/address in that folder holds.
  std::string stream;              // The address from which the files below are fetched.
  std::vector<std::string> files;  // The trial's files, by their paths within its folder.
  std::vector<std::string> data;   // The user's data files, by their absolute paths.
  std::vector<std::string> code;
  WIRE_FIELDS(release, folder, address, stream, files, data, code);
};

// Offers a host to the trial. The answer is Admitted.
struct Join {
  static constexpr MessageType kType{"join"};
  std::string name;
  bool any_name = false;  // Whether another name will do if `name` is taken.
  // The address of the relay that forwards messages to the agent's host.
  std::string relay;
  Capacity capacity;
  WIRE_FIELDS(name, any_name, relay, capacity);
};
struct Admitted {
  static constexpr MessageType kType{"admitted"};
  ActorId agent;
  std::string relay;  // The address of the launcher's relay.
  WIRE_FIELDS(agent, relay);
};

// Tells the trial that an agent has left, and hands over the last of its logs.
struct Leave {
  static constexpr MessageType kType{"leave"};
  ActorId agent;
  std::vector<LogText> logs;
  WIRE_FIELDS(agent, logs);
};
// Changes the actor counts or the settings of a running trial.
struct Change {
  static constexpr MessageType kType{"change"};
  std::optional<int> rollout_count;
  std::optional<int> generation_count;
  std::vector<std::string> settings;  // The settings to change, each written as key=value.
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
  // Whether the refusal is temporary.
  bool for_now = false;
  WIRE_FIELDS(reason, for_now);
};

using EndpointMessage = std::variant<Hello, JoinInfo, Join, Admitted, Leave, Change, Done, Refused>;

}  // namespace sluice
