#pragma once

#include <array>
#include <csignal>
#include <optional>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

inline constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGUSR1, SIGHUP};

// Blocks the signals in this thread and in the threads that it starts, but not in a ChildProcess.
// Returns the signals as a set.
sigset_t block_signals(const std::vector<int>& numbers);

// Turns signals into a readable descriptor. Create this object before any other thread, so that
// every thread inherits the signal mask.
class Signals {
 public:
  explicit Signals(const std::vector<int>& numbers);

  [[nodiscard]] int descriptor() const { return file_.descriptor(); }
  [[nodiscard]] std::optional<int> next() const;  // Returns a pending signal without blocking.
  void wait(Duration timeout) const;              // Sleeps until a signal is pending or time is up.

 private:
  File file_;
};

}  // namespace sluice
