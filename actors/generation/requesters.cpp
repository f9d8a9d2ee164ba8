#include "actors/generation/requesters.h"

#include <spdlog/spdlog.h>

namespace sluice {

void Requesters::admit(const ActorId& from, RequestId id, const std::optional<Rejection>& rejection,
                       Outbox& out) {
  if (rejection) {
    spdlog::warn("refused a request of {}: {}", from.name, rejection->reason);
    return out.send(from.name, RequestRejected{id, *rejection});
  }
  names_[id] = from.name;
}

std::vector<RequestId> Requesters::cancelled_by(const Cancel& cancel) const {
  const RequestId first = cancel.request;
  const auto end = names_.upper_bound({first.group, first.call == 0 ? INT64_MAX : first.call});
  std::vector<RequestId> ids;
  for (auto entry = names_.lower_bound(first); entry != end; ++entry) ids.push_back(entry->first);
  return ids;
}

void Requesters::answer(RequestId id, Completions completions, Outbox& out) {
  tell(id, Generated{id, std::move(completions)}, out);
  forget(id);
}

void Requesters::report(const std::vector<RequestProgress>& requests, Outbox& out) const {
  std::map<std::string, Progress> reports;
  for (const RequestProgress& request : requests)
    reports[names_.at(request.id)].requests.push_back(request);
  for (auto& [requester, report] : reports) out.send(requester, std::move(report));
}

}  // namespace sluice
