#pragma once

#include <variant>

#include "actors/protocol/protocol.h"

namespace sluice {

// Stands where the Python worker does, for the built-in task.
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
