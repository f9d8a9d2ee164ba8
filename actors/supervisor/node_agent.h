#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <variant>

#include "actors/protocol/protocol.h"
#include "actors/supervisor/processes.h"

namespace sluice {

// Runs on its host the actors that the supervisor names, and reports on them. It decides nothing,
// except to end them all when the supervisor has been silent for as long as that gives up a host.
class NodeAgent {
 public:
  static constexpr ActorTraits kTraits{};
  using Inbox = std::variant<Orders>;
  enum class Parting : std::uint8_t { kFarewell, kCutOff, kNeverReached };

  NodeAgent(Processes& processes, Duration timeout) : processes_(processes), timeout_(timeout) {}

  void on(const ActorId& from, const Orders& orders, Instant now, Outbox& out);
  void tick(Instant now, Outbox& out);

  void died(const ActorId& actor, const Death& death, Outbox& out);
  void leave() { leaving_ = true; }
  [[nodiscard]] std::optional<Parting> parting() const { return parting_; }  // No actor is left.

 private:
  void keep_only(const std::vector<Assignment>& wanted);
  void start(const Assignment& assignment);
  void part(Parting parting);
  void report(Outbox& out) const;

  Processes& processes_;
  Duration timeout_;
  std::map<ActorId, ProcessReport> actors_;
  std::int64_t revision_ = 0;
  std::optional<Instant> heard_;
  bool leaving_ = false;
  std::optional<Parting> parting_;
};

}  // namespace sluice
