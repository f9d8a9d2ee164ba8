#pragma once

#include <optional>
#include <span>

#include "generation/scheduler/request.h"

namespace sluice {

// What any server of a model can be asked for.
struct ModelLimits {
  int vocabulary = 0;
  int context = 0;

  [[nodiscard]] bool has_all(std::span<const Token> tokens) const;
  [[nodiscard]] std::optional<Rejection> fault_in(const Request& request) const;

  // A reply that the model could not read ends the sample, which its asker then finds to be short.
  [[nodiscard]] std::span<const Token> readable(const Turn& reply) const {
    return has_all(reply.tokens) ? reply.tokens : std::span<const Token>();
  }
};

Rejection duplicate(RequestId id);

}  // namespace sluice
