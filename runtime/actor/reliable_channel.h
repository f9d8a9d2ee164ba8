#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"
#include "runtime/wire/packet.h"

namespace sluice {

// Asks a peer which messages it has received. A probe goes on every tick to each peer that has
// unconfirmed messages.
struct Probe {
  static constexpr MessageType kType{.name = "probe", .numbered = false};
  std::int64_t round = 0;
  std::int64_t oldest = 0;  // The first unconfirmed sequence number.
  std::int64_t end = 0;     // One past the last unconfirmed sequence number.
  WIRE_FIELDS(round, oldest, end);
};
// The answer to a Probe.
struct ProbeAck {
  static constexpr MessageType kType{.name = "probe_ack", .numbered = false};
  std::int64_t start = 0;  // The `ActorId::start` of the process that sent the probe.
  Probe probe;
  std::int64_t expected = 0;  // Every lower number has arrived.
  WIRE_FIELDS(start, probe, expected);
};

// One process's end of the channels to all its peers. Whatever the network loses, repeats or
// reorders, a process gets a peer's messages once and in order. Messages that a dead process had
// not confirmed go to the next process of the same name. A message type that is not `numbered` is
// exempt, because it is a report that the next report replaces.
//
// A probe travels behind the messages that it asks about, so a slow reader is sent nothing twice.
//
// Consecutive messages to one peer that the protocol can `append_to_batch` travel as one numbered
// message, which the receiver takes apart with `unbatch`.
template <class Message>
class ReliableChannel {
 public:
  struct Delivery {
    std::string to;
    Envelope<Message> envelope;
  };

  explicit ReliableChannel(ActorId self) : self_(std::move(self)) {}

  void send(const std::string& to, Recovery recovery, Message message) {
    const auto numbered = []<class Body>(const Body&) { return Body::kType.numbered; };
    if (!std::visit(numbered, message))
      return deliveries_.push_back({to, {{self_, recovery}, std::move(message)}});
    Outgoing& link = outgoing_[to];
    if (!link.untaken.empty()) {
      Envelope<Message>& last = deliveries_[link.untaken.back()].envelope;
      if (last.origin.recovery == recovery && append_to_batch(last.message, message)) return;
    }
    const SequenceNumber sequence{link.end(), link.oldest};
    link.untaken.push_back(deliveries_.size());
    deliveries_.push_back({to, {{self_, recovery}, std::move(message), sequence}});
  }

  // Calls `deliver` with each envelope whose turn has come.
  template <class Deliver>
  void receive(Envelope<Message> envelope, Deliver deliver) {
    const auto deliver_parts = [&](Envelope<Message>& whole) {
      std::vector<Message> parts = unbatch(whole.message);
      if (parts.empty()) return deliver(whole);
      for (Message& part : parts) {
        whole.message = std::move(part);
        deliver(whole);
      }
    };
    receive_in_order(std::move(envelope), deliver_parts);
  }

  void tick() {
    for (auto& [to, link] : outgoing_) {
      if (link.oldest < link.end()) send(to, {}, Probe{++link.round, link.oldest, link.end()});
    }
  }

  // Returns what must go on the wire. The numbered messages among it are kept until confirmed.
  [[nodiscard]] std::vector<Delivery> take() {
    for (const Delivery& delivery : deliveries_) {
      if (!delivery.envelope.sequence) continue;
      Outgoing& link = outgoing_[delivery.to];
      for (const std::size_t index : std::exchange(link.untaken, {}))
        link.unconfirmed.push_back(deliveries_[index].envelope);
    }
    return std::exchange(deliveries_, {});
  }

 private:
  struct Outgoing {
    std::deque<Envelope<Message>> unconfirmed;
    // The newer messages, which still wait in `deliveries_`, as indices into it.
    std::vector<std::size_t> untaken;
    std::int64_t oldest = 0;  // The sequence number of the first unconfirmed message.
    std::int64_t round = 0;   // The number of probes sent.
    // Probes up to this round were sent before the last retransmission.
    std::int64_t resent_in = 0;

    [[nodiscard]] std::int64_t end() const {
      return oldest + std::ssize(unconfirmed) + std::ssize(untaken);
    }
  };
  struct Incoming {
    std::int64_t start = 0;  // The `ActorId::start` of the peer's newest process.
    std::int64_t expected = 0;
    std::map<std::int64_t, Envelope<Message>> early{};  // Messages that arrived after a gap.
  };

  template <class Deliver>
  void receive_in_order(Envelope<Message> envelope, Deliver& deliver) {
    const ActorId from = envelope.origin.sender;
    Incoming& link = incoming_[from.name];
    if (from.start < link.start) return;
    if (from.start > link.start) link = {from.start};

    if (const auto* ack = std::get_if<ProbeAck>(&envelope.message)) {
      if (ack->start == self_.start) confirm(from.name, *ack);
    } else if (const auto* probe = std::get_if<Probe>(&envelope.message)) {
      release(link, probe->oldest, deliver);
      send(from.name, {}, ProbeAck{from.start, *probe, link.expected});
    } else if (const auto sequence = envelope.sequence) {
      if (sequence->number == link.expected && link.early.empty() &&
          sequence->oldest <= link.expected) {
        ++link.expected;
        return deliver(envelope);
      }
      link.early.try_emplace(sequence->number, std::move(envelope));
      release(link, sequence->oldest, deliver);
    } else {
      deliver(envelope);
    }
  }

  // Delivers the buffered messages that are now in order. Numbers below `oldest` are skipped,
  // because an earlier process of this name confirmed them.
  template <class Deliver>
  static void release(Incoming& link, std::int64_t oldest, Deliver& deliver) {
    link.expected = std::max(link.expected, oldest);
    while (!link.early.empty() && link.early.begin()->first <= link.expected) {
      const auto next = link.early.extract(link.early.begin());
      if (next.key() < link.expected) continue;
      ++link.expected;
      deliver(next.mapped());
    }
  }

  // Forgets what the peer has received, and sends the rest again if the probe overtook any of it.
  void confirm(const std::string& peer, const ProbeAck& ack) {
    Outgoing& link = outgoing_[peer];
    for (; !link.unconfirmed.empty() && link.oldest < ack.expected; ++link.oldest) {
      link.unconfirmed.pop_front();
    }
    if (link.oldest >= ack.probe.end || ack.probe.round <= link.resent_in) return;
    link.resent_in = link.round;
    std::int64_t number = link.oldest;
    for (Envelope<Message>& envelope : link.unconfirmed) {
      envelope.sequence = {number++, link.oldest};
      deliveries_.push_back({peer, envelope});
    }
  }

  ActorId self_;
  std::map<std::string, Outgoing> outgoing_;
  std::map<std::string, Incoming> incoming_;
  std::vector<Delivery> deliveries_;
};

}  // namespace sluice
