#pragma once

#include <string>
#include <vector>

#include "actors/protocol/protocol.h"

namespace sluice {

// An outbox that a test reads by the type of message.
class Post : public Outbox {
 public:
  // Takes out those of one type, to `to` if it is given. The others stay.
  template <class Body>
  std::vector<Body> sent(const std::string& to = "") {
    std::vector<Body> bodies;
    for (OutgoingMessage& outgoing : take()) {
      if (std::holds_alternative<Body>(outgoing.message) && (to.empty() || outgoing.to == to)) {
        bodies.push_back(std::get<Body>(outgoing.message));
      } else {
        send(outgoing.to, outgoing.message);
      }
    }
    return bodies;
  }
};

}  // namespace sluice
