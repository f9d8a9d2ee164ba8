#pragma once

#include <map>
#include <optional>
#include <string>

#include "actors/config/config.h"
#include "trial/records.h"

namespace sluice {

// Counts consecutive failures, so that a trial that cannot train ends and says why. It watches
// failed and filtered groups (the samples of one prompt), steps whose gradient is not finite, and
// expired leases (grants of a prompt to a rollout actor).
class FailureStreaks {
 public:
  FailureStreaks(const GateOptions& gate, Duration heartbeat)
      : gate_(gate), heartbeat_(heartbeat) {}

  void group_untrained(Outcome outcome, const std::string& reason);
  void group_done();
  // Call this only if the holder is healthy. `peer` is the actor that the holder had to reach.
  void lease_expired(const std::string& holder, const std::string& peer, Instant now);
  void step_not_finite() { ++steps_not_finite_; }
  void step_done() { steps_not_finite_ = 0; }

  [[nodiscard]] std::optional<std::string> reason_to_stop() const;

 private:
  struct Streak {
    int length = 0;
    std::map<std::string, int> reasons;
    [[nodiscard]] std::string describe(const char* what, const char* key) const;
  };

  GateOptions gate_;
  Duration heartbeat_;
  std::optional<Instant> expiring_since_;  // The time of the first expiry since a group last ended.
  std::optional<std::string> cut_off_;
  Streak failed_;
  Streak filtered_;
  int steps_not_finite_ = 0;
};

}  // namespace sluice
