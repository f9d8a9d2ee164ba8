#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "actors/protocol/status.h"
#include "runtime/base/clock.h"
#include "trial/records.h"

namespace sluice {

// These functions ignore a closed or full stream, which is no reason to stop training.
void print(const std::string& text);
void print_error(const std::string& text);
// Clears any progress line, and prints to standard error.
void print_note(const std::string& text);

std::string describe(const Wait& wait);  // Returns the text that completes "waiting for ...".

// Shows a trial's progress, as one line that is redrawn on a terminal, and plain lines elsewhere.
// If the last step is 0 there is only an evaluation, whose result is left to the caller to show.
class Console {
 public:
  explicit Console(Step last_step);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  // Prints this once a lease is running, and shows no status from then on.
  void show_when_running(std::string text) { when_running_ = std::move(text); }
  void show_step(const StepRecord& step);
  void show_evaluation(const EvalRow& row) const;
  void show_status(const Status& status, Instant now);
  // Shows only the first few distinct warnings. The log has all of them.
  void warn(const std::string& text);

 private:
  struct Work {
    double amount = 0;
    double seconds = 0;
  };

  struct Losses {
    double samples = 0;
    double groups = 0;
    [[nodiscard]] std::string text() const;  // Returns an empty string if nothing failed.
  };

  [[nodiscard]] std::string line() const;
  void redraw() const;

  bool terminal_;
  std::optional<std::string> when_running_;  // It is emptied once it has been printed.
  Step last_step_;
  Step step_;
  std::string scores_;     // The latest step's loss or reward, as the progress line shows it.
  const char* unit_ = "";  // The unit of work: "tokens" or "transitions".
  Losses last_;
  Losses total_;
  std::deque<Work> recent_;
  std::string waiting_for_ = "the actors to start";
  std::optional<Instant> quiet_since_;
  std::set<std::string> warned_;
};

}  // namespace sluice
