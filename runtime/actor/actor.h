#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/wire/packet.h"

// An actor is a plain class with no socket, thread or clock of its own:
//
//   using Inbox = std::variant<...>;                            the messages that it takes
//   void on(const ActorId& from, const M&, Instant, Outbox&);   for each M of Inbox
//   void tick(Instant, Outbox&);                                at the start, then every kTick
//   void recover(Outbox&);                                      forgets the history so far
//
// `recover` comes before the first message of a later recovery. From then on the actor sees no
// job's result of an earlier one, and no message unless its type is `kTimeless`. An actor that
// computes has more. In each lane they alternate, so that one job runs at a time:
//
//   std::optional<Job> next_job();                              Job is a variant; a kName is traced
//   std::optional<Job> next_background_job();                   if it uses that lane
//   std::optional<Job> next_transfer_job();                     likewise
//   void finished(const R&, Instant, Outbox&);                  for each job's result R

namespace sluice {

enum class Lane : std::uint8_t { kCompute, kBackground, kTransfer };
inline std::string_view name_of(Lane lane) {
  return enum_name(lane, {"compute", "background", "transfer"});
}

// For the trace: from now on, thing `id` of this kind is at `stage`. An empty one ends it. Both
// texts are literals.
struct Mark {
  std::string_view kind;
  std::int64_t id = 0;
  std::string_view stage{};
};

template <class Message>
class BasicOutbox {
 public:
  struct OutgoingMessage {
    std::string to;
    Message message;
    Recovery recovery;
  };

  // The recovery that this process is in, and that letters from now on belong to.
  void enter(Recovery recovery) { recovery_ = recovery; }
  [[nodiscard]] Recovery recovery() const { return recovery_; }

  void send(std::string to, Message message) {
    outgoing_.push_back({std::move(to), std::move(message), recovery_});
  }
  [[nodiscard]] std::vector<OutgoingMessage> take() { return std::exchange(outgoing_, {}); }

  // As `take`, but a message with `bool absorb(const Body& next)` may take in those of its type
  // that follow it to the same actor.
  [[nodiscard]] std::vector<OutgoingMessage> take_batched() {
    std::vector<OutgoingMessage> batched;
    std::map<std::string, std::size_t> latest;
    for (OutgoingMessage& outgoing : take()) {
      const auto [earlier, is_first] = latest.try_emplace(outgoing.to);
      if (!is_first && absorbs(batched[earlier->second], outgoing)) continue;
      earlier->second = batched.size();
      batched.push_back(std::move(outgoing));
    }
    return batched;
  }

  void keep_marks() { keeps_marks_ = true; }
  void mark(const Mark& mark) {
    if (keeps_marks_) marks_.push_back(mark);
  }
  [[nodiscard]] std::vector<Mark> take_marks() { return std::exchange(marks_, {}); }

 private:
  static bool absorbs(OutgoingMessage& earlier, const OutgoingMessage& later) {
    const auto absorb = [&]<class Body>(Body& body) {
      if constexpr (requires { body.absorb(body); }) {
        const Body* next = std::get_if<Body>(&later.message);
        return next != nullptr && body.absorb(*next);
      }
      return false;
    };
    return earlier.recovery == later.recovery && std::visit(absorb, earlier.message);
  }

  Recovery recovery_;
  std::vector<OutgoingMessage> outgoing_;
  bool keeps_marks_ = false;
  std::vector<Mark> marks_;
};

template <class T, class Variant>
inline constexpr bool kIsAlternative = false;
template <class T, class... Alternatives>
inline constexpr bool kIsAlternative<T, std::variant<Alternatives...>> =
    (std::is_same_v<T, Alternatives> || ...);

// Returns false if `message` is not one that this actor takes.
template <class Actor, class Message>
bool deliver(Actor& actor, const ActorId& from, const Message& message, Instant now,
             BasicOutbox<Message>& out) {
  return std::visit(
      [&]<class Body>(const Body& body) {
        constexpr bool kTaken = kIsAlternative<Body, typename Actor::Inbox>;
        if constexpr (kTaken) actor.on(from, body, now, out);
        return kTaken;
      },
      message);
}

}  // namespace sluice
