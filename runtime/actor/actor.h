#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/wire/packet.h"

// An actor is a plain class with no socket, thread or clock of its own. Every actor has these:
//
//   static constexpr ActorTraits kTraits{...};                  Declares its optional hooks.
//   using Inbox = std::variant<...>;                            Lists the messages that it takes.
//   void on(const ActorId& from, const M&, Instant, Outbox&);   Handles each M of Inbox.
//   void tick(Instant, Outbox&);                                Runs first, then every kTick.
//
// An actor hands slow work to an engine as jobs, which run on other threads. A job is one
// alternative of a variant, and has a `kName` for the trace. Each lane runs one job at a time, and
// the actor gets its result R through `void finished(const R&, Instant, Outbox&)`.

namespace sluice {

struct ActorTraits {
  // Whether the actor has `void recover(Outbox&)`, which discards its state. A recovery is a
  // trial's return to a checkpoint. The hook is called before the first message of a later
  // recovery. From then on the actor sees no job result of an earlier recovery, and no message of
  // an earlier recovery unless the message is `any_recovery`.
  bool recovers = false;
  bool compute_lane = false;     // Declares `std::optional<Job> next_job()`.
  bool background_lane = false;  // Declares `std::optional<Job> next_background_job()`.
  bool transfer_lane = false;    // Declares `std::optional<Job> next_transfer_job()`.
};

// A hook that is misspelt, or written and not declared, does not compile.
template <class Actor, class Outbox>
concept DeclaresItsActorHooks =
    Actor::kTraits.recovers == requires(Actor actor, Outbox out) { actor.recover(out); } &&
    Actor::kTraits.compute_lane == requires(Actor actor) { actor.next_job(); } &&
    Actor::kTraits.background_lane == requires(Actor actor) { actor.next_background_job(); } &&
    Actor::kTraits.transfer_lane == requires(Actor actor) { actor.next_transfer_job(); };

// A lane is a thread that runs one of an actor's jobs at a time.
enum class JobThread : std::uint8_t { kCompute, kBackground, kTransfer };
inline std::string_view name_of(JobThread lane) {
  return enum_name(lane, {"compute", "background", "transfer"});
}

// A trace event: from now on, the item `id` of this `kind` is at `stage`. An empty stage ends the
// item. Both strings must be literals, because they are not copied.
struct TraceEvent {
  std::string_view kind;
  std::int64_t id = 0;
  std::string_view stage{};
};

// Collects the messages and trace events that an actor emits, until its loop takes them.
template <class Message>
class BasicOutbox {
 public:
  struct OutgoingMessage {
    std::string to;
    Message message;
    Recovery recovery;
  };

  // Sets the recovery that this process is in. Later messages carry that recovery's number.
  void enter(Recovery recovery) { recovery_ = recovery; }
  [[nodiscard]] Recovery recovery() const { return recovery_; }

  void send(std::string to, Message message) {
    outgoing_.push_back({std::move(to), std::move(message), recovery_});
  }
  [[nodiscard]] std::vector<OutgoingMessage> take() { return std::exchange(outgoing_, {}); }

  void enable_tracing() { is_tracing_ = true; }
  void trace(const TraceEvent& event) {
    if (is_tracing_) trace_events_.push_back(event);
  }
  [[nodiscard]] std::vector<TraceEvent> take_trace_events() {
    return std::exchange(trace_events_, {});
  }

 private:
  Recovery recovery_;
  std::vector<OutgoingMessage> outgoing_;
  bool is_tracing_ = false;
  std::vector<TraceEvent> trace_events_;
};

template <class T, class Variant>
inline constexpr bool kIsAlternative = false;
template <class T, class... Alternatives>
inline constexpr bool kIsAlternative<T, std::variant<Alternatives...>> =
    (std::is_same_v<T, Alternatives> || ...);

// Calls the actor's handler for `message`. Returns false if the message is not in the actor's
// Inbox.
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
