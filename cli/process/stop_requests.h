#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include "actors/protocol/termination.h"
#include "runtime/os/process.h"
#include "runtime/os/signals.h"

namespace sluice {

struct Interrupted : std::exception {
  explicit Interrupted(Ending how) : ending(how) {}
  Ending ending;
};

// The ways in which a launcher is told to stop: signals, and the file that `sluice stop` makes.
// Make it before any thread or child.
class StopRequests {
 public:
  StopRequests();
  void watch(fs::path file) { file_ = std::move(file); }

  [[nodiscard]] int descriptor() const { return signals_.descriptor(); }
  bool poll();  // Takes in the news, and returns whether a child has ended.

  void pause(Duration time);  // Throws Interrupted.

  // Runs a helper to its end, and returns its output. Throws Interrupted; or else calls
  // `meanwhile` often, which decides what a request means.
  std::string answer_of(const Command& command, const char* who,
                        const std::function<void()>& meanwhile = {});

  [[nodiscard]] std::optional<Ending> asked() const { return asked_; }
  [[nodiscard]] std::optional<int> first_signal() const { return first_signal_; }
  // Only Ctrl-C after an earlier request means this: a closing terminal or a job's scheduler may
  // well send its signal twice.
  [[nodiscard]] bool at_once() const { return at_once_; }
  [[nodiscard]] bool is_hurried() {  // The same, after taking in the news.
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
