#pragma once

#include <optional>
#include <string>

#include "actors/protocol/endpoint_protocol.h"
#include "runtime/base/clock.h"

// How an agent or a command gets to a live trial's door.
namespace sluice {

// As the user gave them. Any may be empty.
struct TrialLocator {
  std::string trial;
  std::string address;
  std::string key_file;
  std::string discovery;
};

struct Contact {
  std::string address;
  std::string key_file;  // Empty if the address is one on this machine.

  [[nodiscard]] std::string host() const;  // Likewise.
  // Throws NoAnswer, or UserError if the key or the question is refused for good.
  [[nodiscard]] EndpointMessage ask(const EndpointMessage& question, Duration deadline) const;
};

// Empty if the trial is not listed. Throws UserError, or std::runtime_error if discovery fails.
std::optional<Contact> find_contact(const TrialLocator& trial);

}  // namespace sluice
