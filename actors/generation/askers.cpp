#include "actors/generation/askers.h"

#include <spdlog/spdlog.h>

namespace sluice {

void Askers::admit(const ActorId& from, RequestId id, const std::optional<Rejection>& rejection,
                   Outbox& out) {
  if (rejection) {
    spdlog::warn("refused a request of {}: {}", from.name, rejection->reason);
    return out.send(from.name, Rejected{id, *rejection});
  }
  names_[id] = from.name;
}

void Askers::answer(RequestId id, Completions completions, Outbox& out) {
  tell(id, Generated{id, std::move(completions)}, out);
  forget(id);
}

void Askers::report(const std::vector<RequestProgress>& requests, Outbox& out) const {
  std::map<std::string, Progress> reports;
  for (const RequestProgress& request : requests)
    reports[names_.at(request.id)].requests.push_back(request);
  for (auto& [asker, report] : reports) out.send(asker, std::move(report));
}

}  // namespace sluice
