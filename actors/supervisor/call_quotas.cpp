#include "actors/supervisor/call_quotas.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace sluice {
namespace {

// Divides `limit` evenly, except that nobody gets more than it wants while another wants more. What
// nobody wants is divided too, so that a new call seldom waits.
std::vector<int> fair_shares(const std::vector<int>& wanted, int limit) {
  const int count = static_cast<int>(wanted.size());
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return wanted[index]; });
  std::vector<int> shares(count);
  for (int left = count; const int index : order) {
    shares[index] = std::min(wanted[index], limit / left--);
    limit -= shares[index];
  }
  for (int left = count; int& share : shares) {
    const int spare = limit / left--;
    share += spare;
    limit -= spare;
  }
  return shares;
}

}  // namespace

void CallQuotas::on_demand(const ActorId& rollout, const CallDemand& demand) {
  Worker& worker = workers_[rollout];
  for (const auto& [reward, calls] : demand.rewards) {
    limits_[reward] = calls.limit;
    Share& share = worker.shares[reward];
    share.wanted = calls.wanted;
    if (demand.quota_number == worker.quota_number)
      share.reserved = std::min(share.reserved, std::max(share.quota, calls.running));
  }
}

void CallQuotas::tick(const std::function<bool(const ActorId&)>& alive, Instant now, Outbox& out) {
  for (const auto& [rollout, worker] : workers_) {
    if (!alive(rollout)) lost_.emplace(now + kGracePeriod, worker);
  }
  std::erase_if(workers_, [&](const auto& entry) { return !alive(entry.first); });
  lost_.erase(lost_.begin(), lost_.upper_bound(now));
  for (const auto& [reward, limit] : limits_) rebalance(reward, limit);
  for (const auto& [rollout, worker] : workers_) {
    CallQuota quota{rollout.start, worker.quota_number, {}};
    for (const auto& [reward, share] : worker.shares) quota.calls[reward] = share.quota;
    out.send(rollout.name, std::move(quota));
  }
}

void CallQuotas::rebalance(const std::string& reward, int limit) {
  std::vector<int> wanted;
  int free = limit;
  for (auto& [until, worker] : lost_) free -= worker.shares[reward].reserved;
  for (auto& [rollout, worker] : workers_) {
    wanted.push_back(worker.shares[reward].wanted);
    free -= worker.shares[reward].reserved;
  }
  const std::vector<int> fair = fair_shares(wanted, limit);
  for (auto target = fair.begin(); auto& [rollout, worker] : workers_) {
    Share& share = worker.shares[reward];
    const int quota = std::min(*target++, share.reserved + free);
    if (quota == share.quota) continue;
    ++worker.quota_number;
    share.quota = quota;
    free -= std::max(0, quota - share.reserved);
    share.reserved = std::max(share.reserved, quota);
  }
}

}  // namespace sluice
