#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <variant>

#include "actors/protocol/protocol.h"
#include "actors/supervisor/processes.h"

namespace sluice {

// The logic of `sluice agent`: it runs on its host the actors that the supervisor names, and
// reports on them. Its only decision is to end all its actors when the supervisor has been silent
// for `timeout`, the time after which the supervisor gives up on a silent host.
class NodeAgent {
 public:
  static constexpr ActorTraits kTraits{};
  using Inbox = std::variant<DesiredState>;
  enum class DisconnectReason : std::uint8_t { kDismissed, kCutOff, kNeverReached };

  NodeAgent(Processes& processes, Duration timeout) : processes_(processes), timeout_(timeout) {}

  void on(const ActorId& from, const DesiredState& desired, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);

  void died(const ActorId& actor, const ExitInfo& death, Outbox& out);
  void leave() { leaving_ = true; }
  // Returns why the agent has left the trial, if it has. No actor is running by then.
  [[nodiscard]] std::optional<DisconnectReason> disconnect_reason() const {
    return disconnect_reason_;
  }

 private:
  void keep_only(const std::vector<Assignment>& wanted);
  void start(const Assignment& assignment);
  void part(DisconnectReason disconnect_reason);
  void report(Outbox& out) const;

  Processes& processes_;
  Duration timeout_;
  std::map<ActorId, ProcessReport> actors_;
  std::int64_t revision_ = 0;
  std::optional<Instant> heard_;
  bool leaving_ = false;
  std::optional<DisconnectReason> disconnect_reason_;
};

}  // namespace sluice
