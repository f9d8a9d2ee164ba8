#pragma once

#include <string>

#include "actors/protocol/host_protocol.h"

namespace sluice {

// The interface through which the supervisor or an agent starts and ends the actors of one host.
class Processes {
 public:
  virtual ~Processes() = default;

  // Returns the address of the relay, which forwards messages between this host and other hosts.
  [[nodiscard]] virtual std::string relay() const = 0;
  // Call this before starting any actor that `routes` names.
  virtual void route(const Routes& routes) = 0;
  // Starts the actor and returns its pid. Throws std::system_error.
  virtual int start(const Assignment& assignment) = 0;
  // Ends the actor and its worker process, if they are still running.
  virtual void dismiss(const std::string& actor) = 0;
};

}  // namespace sluice
