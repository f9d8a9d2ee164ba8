#pragma once

#include <variant>

#include "actors/protocol/protocol.h"

namespace sluice {

// Replaces the Python worker for the built-in text task: it supplies prompts to a rollout actor and
// scores the completions.
class BuiltinWorker {
 public:
  static constexpr ActorTraits kTraits{.recovers = true};
  using Inbox = std::variant<FetchPrompt, Score>;

  static void on(const ActorId& from, const FetchPrompt& fetch, Instant now, Outbox& out);
  static void on(const ActorId& from, const Score& score, Instant now, Outbox& out);
  static void tick(Instant /*now*/, Outbox& /*out*/) {}
  static void recover(Outbox& /*out*/) {}
};

}  // namespace sluice
