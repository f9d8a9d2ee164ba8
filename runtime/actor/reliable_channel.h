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
  static constexpr MessageType kType{.name = "receipt", .numbered = false};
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
// Messages that the protocol can `append_to_batch` and `unbatch` travel as one batch, under the
// first message's sequence number. Each message still uses up a number of its own.
template <class Message>
class ReliableChannel {
 public:
  struct Delivery {
    std::string to;
    Envelope<Message> envelope;
  };

  explicit ReliableChannel(ActorId self) : self_(std::move(self)) {}

  void send(const std::string& to, Recovery recovery, Message message) {
    Envelope<Message> envelope{{self_, recovery}, std::move(message)};
    const auto numbered = []<class Body>(const Body&) { return Body::kType.numbered; };
    if (!std::visit(numbered, envelope.message))
      return deliveries_.push_back({to, std::move(envelope)});
    Outgoing& link = outgoing_[to];
    envelope.sequence = {link.end(), link.oldest};
    post(to, link.unconfirmed.emplace_back(std::move(envelope)));
  }

  // Calls `deliver` with each envelope whose turn has come.
  template <class Deliver>
  void receive(Envelope<Message> envelope, Deliver deliver) {
    std::vector<Message> several = unbatch(envelope.message);
    if (several.empty()) return receive_one(std::move(envelope), deliver);
    for (Message& one : several) {
      receive_one({envelope.origin, std::move(one), envelope.sequence}, deliver);
      if (envelope.sequence) ++envelope.sequence->number;
    }
  }

  void tick() {
    for (auto& [to, link] : outgoing_) {
      if (!link.unconfirmed.empty()) send(to, {}, Probe{++link.round, link.oldest, link.end()});
    }
  }

  [[nodiscard]] std::vector<Delivery> take() {
    open_.clear();
    return std::exchange(deliveries_, {});
  }

 private:
  struct Outgoing {
    std::deque<Envelope<Message>> unconfirmed;
    std::int64_t oldest = 0;
    std::int64_t round = 0;
    // Probes up to this round were sent before the last retransmission.
    std::int64_t resent_in = 0;
    [[nodiscard]] std::int64_t end() const { return oldest + std::ssize(unconfirmed); }
  };
  struct Incoming {
    std::int64_t start = 0;
    std::int64_t expected = 0;
    std::map<std::int64_t, Envelope<Message>> early{};
  };

  // The last numbered delivery to a peer. Further messages may join it until `take` is called.
  struct Open {
    std::size_t delivery = 0;
    std::optional<std::int64_t> next_number;
  };

  void post(const std::string& to, const Envelope<Message>& envelope) {
    Open& open = open_[to];
    const std::int64_t number = envelope.sequence.value_or(SequenceNumber()).number;
    if (std::exchange(open.next_number, number + 1) == number) {
      Envelope<Message>& earlier = deliveries_[open.delivery].envelope;
      if (earlier.origin.recovery == envelope.origin.recovery &&
          append_to_batch(earlier.message, envelope.message))
        return;
    }
    open.delivery = deliveries_.size();
    deliveries_.push_back({to, envelope});
  }

  template <class Deliver>
  void receive_one(Envelope<Message> envelope, Deliver& deliver) {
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
      post(peer, envelope);
    }
  }

  ActorId self_;
  std::map<std::string, Outgoing> outgoing_;
  std::map<std::string, Incoming> incoming_;
  std::vector<Delivery> deliveries_;
  std::map<std::string, Open> open_;
};

}  // namespace sluice
