#pragma once

#include <map>
#include <string>
#include <vector>

#include "actors/protocol/protocol.h"

namespace sluice {

// Who asked a server for each request in hand, and so gets the news of it.
class Requesters {
 public:
  [[nodiscard]] std::size_t size() const { return names_.size(); }

  void admit(const ActorId& from, RequestId id, const std::optional<Rejection>& rejection,
             Outbox& out);
  void forget(RequestId id) { names_.erase(id); }

  void tell(RequestId id, Message news, Outbox& out) const {
    out.send(names_.at(id), std::move(news));
  }
  void answer(RequestId id, Completions completions, Outbox& out);  // And forgets it.
  void report(const std::vector<RequestProgress>& requests, Outbox& out) const;

 private:
  std::map<RequestId, std::string> names_;
};

}  // namespace sluice
