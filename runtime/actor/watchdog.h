#pragma once

#include <map>
#include <optional>
#include <string>

#include "runtime/actor/deadlines.h"
#include "runtime/actor/heartbeat.h"
#include "runtime/base/clock.h"

namespace sluice {

// Tells from their heartbeats which processes have missed a deadline.
class Watchdog {
 public:
  explicit Watchdog(const Deadlines& deadlines) : deadlines_(deadlines) {}

  void expect(const std::string& name, Instant now) { watched_[name] = {now, std::nullopt}; }
  void forget(const std::string& name) { watched_.erase(name); }
  void heard(const std::string& name, const Heartbeat& heartbeat, Instant now);

  [[nodiscard]] bool watches(const std::string& name) const { return watched_.contains(name); }
  [[nodiscard]] std::optional<Instant> last_heard(const std::string& name) const;
  [[nodiscard]] bool waits_in_collective(const std::string& name) const;
  // If the process has missed a deadline, returns a sentence that names the process and the
  // setting.
  [[nodiscard]] std::optional<std::string> overdue(const std::string& name, Instant now) const;

 private:
  struct Watched {
    Instant since;
    std::optional<Heartbeat> last;
  };
  Deadlines deadlines_;
  std::map<std::string, Watched> watched_;
};

}  // namespace sluice
