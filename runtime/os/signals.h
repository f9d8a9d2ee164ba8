#pragma once

#include <array>
#include <csignal>
#include <optional>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGHUP};

// For this thread and those that it starts, but not for a ChildProcess. Returns them as a set.
sigset_t block_signals(const std::vector<int>& numbers);

// Turns signals into something to read. Make it before any thread, which inherits the mask.
class Signals {
 public:
  explicit Signals(const std::vector<int>& numbers);

  [[nodiscard]] int descriptor() const { return file_.descriptor(); }
  [[nodiscard]] std::optional<int> next() const;  // Does not wait.
  void wait(Duration timeout) const;              // Until there is a next.

 private:
  File file_;
};

}  // namespace sluice
