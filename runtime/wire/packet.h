#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/base/number.h"
#include "runtime/wire/array.h"
#include "runtime/wire/fields.h"

namespace sluice {

// The types that carry a message between actors: its sender, its envelope and its encoded form.

inline constexpr int kProtocolVersion = 2;
inline constexpr std::int64_t kMaxFrameBytes = 1 << 30;
inline constexpr std::size_t kMaxFrames = 16;

// The number of a recovery, which rises each time that the trial starts, resumes or returns to a
// checkpoint.
using Recovery = Number<struct RecoveryKind>;

// Identifies one process of an actor. Messages are addressed to a name, and `start` distinguishes
// the successive processes that have had that name.
struct ActorId {
  std::string name;
  std::int64_t start = 0;
  auto operator<=>(const ActorId&) const = default;
  WIRE_FIELDS(name, start);
};

// The sender of a message, and the recovery in which the message was sent.
struct Origin {
  ActorId sender;
  Recovery recovery;
};

// A message's position among all the messages from one process to one name. See
// runtime/actor/reliable_channel.h.
struct SequenceNumber {
  std::int64_t number = 0;
  std::int64_t oldest = 0;  // The oldest number that the receiver has not confirmed to the sender.
  WIRE_FIELDS(number, oldest);
};

template <class Message>
struct Envelope {
  Origin origin;
  Message message;
  std::optional<SequenceNumber> sequence{};
};

// A message on the wire: a msgpack header, a msgpack body, then a raw frame for each array.
using Packet = std::vector<Frame>;

class MalformedMessage : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Turns envelopes into packets and back. `Message` is a variant of structs, as message_type.h
// describes them. The first frame is a header, the second the body, and the rest are its arrays.
template <class Message>
struct Codec {
  static Packet encode(const Envelope<Message>& envelope);
  static Envelope<Message> decode(const Packet& packet);  // Throws MalformedMessage.
};

}  // namespace sluice
