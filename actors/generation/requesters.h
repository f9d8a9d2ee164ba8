#pragma once

#include <map>
#include <string>
#include <vector>

#include "actors/protocol/protocol.h"

namespace sluice {

// Remembers which rollout actor sent each open request to a generation server, so that progress and
// results go back to that actor.
class Requesters {
 public:
  [[nodiscard]] std::size_t size() const { return names_.size(); }

  void admit(const ActorId& from, RequestId id, const std::optional<Rejection>& rejection,
             Outbox& out);
  void forget(RequestId id) { names_.erase(id); }
  [[nodiscard]] std::vector<RequestId> cancelled_by(const Cancel& cancel) const;

  void tell(RequestId id, Message news, Outbox& out) const {
    out.send(names_.at(id), std::move(news));
  }
  // Sends the completions and forgets the request.
  void answer(RequestId id, Completions completions, Outbox& out);
  void report(const std::vector<RequestProgress>& requests, Outbox& out) const;

 private:
  std::map<RequestId, std::string> names_;
};

}  // namespace sluice
