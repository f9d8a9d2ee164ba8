#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/clock.h"
#include "runtime/packet.h"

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
//   std::optional<Job> next_job();                              Job is a variant
//   std::optional<Job> next_background_job();                   if it uses that lane
//   std::optional<Job> next_transfer_job();                     likewise
//   void finished(const R&, Instant, Outbox&);                  for each job's result R

namespace sluice {

enum class Lane : std::uint8_t { kCompute, kBackground, kTransfer };

template <class Message>
class BasicOutbox {
 public:
  struct Letter {
    std::string to;
    Message message;
    Recovery recovery;
  };

  // The recovery that this process is in, and that letters from now on belong to.
  void enter(Recovery recovery) { recovery_ = recovery; }
  [[nodiscard]] Recovery recovery() const { return recovery_; }

  void send(std::string to, Message message) {
    letters_.push_back({std::move(to), std::move(message), recovery_});
  }
  [[nodiscard]] std::vector<Letter> take() { return std::exchange(letters_, {}); }

 private:
  Recovery recovery_;
  std::vector<Letter> letters_;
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
