#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "actors/protocol/protocol.h"
#include "runtime/base/clock.h"

namespace sluice {

// Keeps the calls of a reward within its `max_concurrent`, over all workers. Each worker gets a
// quota, and starts calls below that quota without asking. What one worker's quota loses goes to
// another only once the first has confirmed the change and its calls have ended, so the limit
// holds even if messages are lost, late or repeated.
class CallQuotas {
 public:
  // A lost worker's calls end only when the signals have reached their processes, and the service
  // needs a moment more to notice. So its share goes to the others only after this time.
  static constexpr Duration kGracePeriod = std::chrono::seconds(2);

  void on_demand(const ActorId& rollout, const CallDemand& demand);
  // Moves quota towards the demand, and tells each worker its own.
  void tick(const std::function<bool(const ActorId&)>& alive, Instant now, Outbox& out);

 private:
  struct Share {
    int wanted = 0;
    int quota = 0;
    int reserved = 0;  // The worker cannot have more calls running than this.
  };
  struct Worker {
    std::int64_t quota_number = 0;
    std::map<std::string, Share> shares;  // By reward.
  };

  void rebalance(const std::string& reward, int limit);

  std::map<std::string, int> limits_;
  std::map<ActorId, Worker> workers_;
  std::multimap<Instant, Worker> lost_;  // By the end of the grace period.
};

}  // namespace sluice
