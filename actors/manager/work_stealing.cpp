// Chooses the leases that an idle generation server, the thief, takes over: up to half of the
// longest queue, newest first, and none that needs newer weights than the thief has.

#include "actors/manager/work_stealing.h"

#include <algorithm>

namespace sluice {

std::vector<LeaseId> leases_to_steal(const Ledger& ledger, PolicyVersion thief_serves) {
  if (ledger.queues().empty()) return {};
  const std::set<LeaseId>& queue =
      std::ranges::max_element(ledger.queues(), {}, [](const auto& entry) {
        return entry.second.size();
      })->second;
  std::vector<LeaseId> stolen;
  for (auto id = queue.rbegin(); id != queue.rend() && 2 * stolen.size() < queue.size(); ++id) {
    if (ledger.find(*id)->version <= thief_serves) stolen.push_back(*id);
  }
  std::ranges::reverse(stolen);
  return stolen;
}

}  // namespace sluice
