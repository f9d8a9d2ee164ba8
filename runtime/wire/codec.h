#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <variant>

#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"
#include "runtime/wire/packet.h"
#include "runtime/wire/serialize.h"

namespace sluice {

// Defines the Codec that packet.h declares. A packet has a msgpack header frame, a msgpack body
// frame, and then a raw frame for each array in the message.
namespace codec {

struct Header {
  int protocol = 0;
  std::string type;
  ActorId sender;
  Recovery recovery;
  std::optional<SequenceNumber> sequence;
  WIRE_FIELDS(protocol, type, sender, recovery, sequence);
};

inline constexpr std::size_t kFirstArrayFrame = 2;

template <class Body, class Visit>
void for_each_array(Body& body, Visit visit) {
  static_assert(DeclaresItsHooks<std::remove_const_t<Body>>);
  if constexpr (Body::kType.has_arrays) Body::visit_arrays(body, visit);
}

template <class T>
Frame to_frame(const Array<T>& array) {
  const std::span<const T> values = array.span();
  return {{reinterpret_cast<const char*>(values.data()), values.size_bytes()}, array.owner()};
}

template <class T>
void from_frame(const Frame& frame, Array<T>& array) {
  const std::span<const char> bytes = frame.span();
  if (bytes.size() % sizeof(T) != 0) throw MalformedMessage("an array ends inside a value");
  const std::size_t count = bytes.size() / sizeof(T);
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(T) == 0) {
    array = Array<T>({reinterpret_cast<const T*>(bytes.data()), count}, frame.owner());
    return;
  }
  // The frame is copied because it is misaligned: ZeroMQ packs small frames into one read buffer.
  std::vector<T> aligned(count);
  std::ranges::copy(bytes, reinterpret_cast<char*>(aligned.data()));
  array = Array<T>(std::move(aligned));
}

template <class Body>
Body decode_body(const Packet& packet) {
  auto body = from_msgpack<Body>(packet[1].span());
  std::size_t next = kFirstArrayFrame;
  for_each_array(body, [&](auto& array) {
    if (next < packet.size()) from_frame(packet[next], array);
    ++next;
  });
  if (next > packet.size()) throw MalformedMessage("an array is missing");
  if constexpr (Body::kType.is_checked) {
    if (!body.well_formed()) throw MalformedMessage("its fields contradict each other");
  }
  return body;
}

template <class Message, std::size_t Index = 0>
Message decode_as(std::string_view type, const Packet& packet) {
  if constexpr (Index == std::variant_size_v<Message>) {
    throw MalformedMessage(fmt::format("unknown type '{:.40}'", type));
  } else {
    using Body = std::variant_alternative_t<Index, Message>;
    if (type == Body::kType.name) return decode_body<Body>(packet);
    return decode_as<Message, Index + 1>(type, packet);
  }
}

}  // namespace codec

template <class Message>
Packet Codec<Message>::encode(const Envelope<Message>& envelope) {
  const Origin& origin = envelope.origin;
  return std::visit(
      [&]<class Body>(const Body& body) {
        const codec::Header header{kProtocolVersion, Body::kType.name, origin.sender,
                                   origin.recovery, envelope.sequence};
        Packet packet{Frame(to_msgpack(header)), Frame(to_msgpack(body))};
        codec::for_each_array(body,
                              [&](const auto& array) { packet.push_back(codec::to_frame(array)); });
        return packet;
      },
      envelope.message);
}

template <class Message>
Envelope<Message> Codec<Message>::decode(const Packet& packet) {
  if (packet.size() < codec::kFirstArrayFrame || packet.size() > kMaxFrames) {
    throw MalformedMessage(fmt::format("it has {} frames", packet.size()));
  }
  const auto header = from_msgpack<codec::Header>(packet[0].span());
  if (header.protocol != kProtocolVersion) {
    throw MalformedMessage(
        fmt::format("its protocol is version {}, not {}", header.protocol, kProtocolVersion));
  }
  return {{header.sender, header.recovery},
          codec::decode_as<Message>(header.type, packet),
          header.sequence};
}

}  // namespace sluice
