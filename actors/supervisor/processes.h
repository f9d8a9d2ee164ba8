#pragma once

#include <string>

#include "actors/protocol/host_protocol.h"

namespace sluice {

// One host's actors, as the supervisor or an agent handles them.
class Processes {
 public:
  virtual ~Processes() = default;

  [[nodiscard]] virtual std::string relay() const = 0;  // Its address.
  virtual void route(const Routes& routes) = 0;         // Before an actor in them is started.
  virtual int start(const Assignment& assignment) = 0;  // Returns a pid, or throws system_error.
  virtual void dismiss(const std::string& actor) = 0;   // With its worker, if it still runs.
};

}  // namespace sluice
