#pragma once

#include <optional>
#include <string>

#include "actors/protocol/endpoint_protocol.h"
#include "runtime/base/clock.h"

// Lets an agent or a command find and call a running trial's control endpoint, which is the address
// at which the trial admits hosts and takes commands.
namespace sluice {

// The ways to locate a trial, as the user gave them. Any field may be empty.
struct TrialLocator {
  std::string trial;
  std::string address;
  std::string key_file;
  std::string discovery;
};

// The address of a control endpoint, and the key that it requires.
struct Contact {
  std::string address;
  std::string key_file;  // The key file, or empty if the address is a local socket.

  [[nodiscard]] std::string host() const;  // Returns an empty string for a local socket.
  // Throws NoAnswer, or UserError if the key or the request is refused permanently.
  [[nodiscard]] EndpointMessage ask(const EndpointMessage& question, Duration deadline) const;
};

// Returns nothing if the trial is not listed. Throws UserError, or std::runtime_error if discovery
// fails.
std::optional<Contact> find_contact(const TrialLocator& trial);

}  // namespace sluice
