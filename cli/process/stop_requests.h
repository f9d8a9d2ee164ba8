#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include "actors/protocol/termination.h"
#include "runtime/os/process.h"
#include "runtime/os/signals.h"

namespace sluice {

// Thrown when a request to stop interrupts a wait.
struct Interrupted : std::exception {
  explicit Interrupted(Ending how) : ending(how) {}
  Ending ending;
};

// Collects the requests that tell this process to stop: signals, and the file that `sluice stop`
// creates. Create this object before any thread or child process.
class StopRequests {
 public:
  StopRequests();
  void watch(fs::path file) { file_ = std::move(file); }

  [[nodiscard]] int descriptor() const { return signals_.descriptor(); }
  // Reads pending signals and checks for the stop file. Returns whether a child has ended.
  bool poll();

  // Sleeps for up to `time`. Throws Interrupted if a stop was requested.
  void pause(Duration time);

  // Runs a helper process to its end, and returns its output. A stop request throws Interrupted,
  // unless `meanwhile` is given. In that case `meanwhile` is called often, and decides what a
  // request means.
  std::string output_of(const Command& command, const char* who,
                        const std::function<void()>& meanwhile = {});

  [[nodiscard]] std::optional<Ending> asked() const { return asked_; }
  [[nodiscard]] std::optional<int> first_signal() const { return first_signal_; }
  // Returns whether to stop without saving. Only Ctrl-C after an earlier request means that,
  // because a closing terminal or a job's scheduler may send its signal twice.
  [[nodiscard]] bool at_once() const { return at_once_; }
  [[nodiscard]] bool poll_at_once() {  // Polls for new requests, and then returns at_once().
    poll();
    return at_once_;
  }

 private:
  Signals signals_;
  fs::path file_;
  std::optional<Ending> asked_;
  std::optional<int> first_signal_;
  bool at_once_ = false;
};

}  // namespace sluice
