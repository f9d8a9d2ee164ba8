#pragma once

#include <memory>
#include <optional>
#include <span>

#include "generation/scheduler/request.h"
#include "generation/scheduler/stop_strings.h"

namespace sluice {

// The limits that a model puts on generation requests, whichever kind of server runs it.
struct ModelLimits {
  int vocabulary = 0;
  int context = 0;
  std::shared_ptr<const StopStrings> stop{};  // This is null without sampling.stop.

  [[nodiscard]] bool has_all(std::span<const Token> tokens) const;
  [[nodiscard]] std::optional<Rejection> validate(const Request& request) const;

  // Returns no tokens for an observation (a tool's or environment's answer) that has a token
  // outside the vocabulary. That ends the sample, which the requester then finds to be short.
  [[nodiscard]] std::span<const Token> readable(const Turn& reply) const {
    return has_all(reply.tokens) ? reply.tokens : std::span<const Token>();
  }
};

Rejection duplicate(RequestId id);

}  // namespace sluice
