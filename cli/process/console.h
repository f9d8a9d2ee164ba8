#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "actors/protocol/status.h"
#include "runtime/base/clock.h"
#include "trial/records.h"

namespace sluice {

// These ignore a closed or full stream, which is no reason to stop training.
void print(const std::string& text);
void print_error(const std::string& text);
void print_note(const std::string& text);  // As an error, in the place of any line of progress.

std::string describe(const Wait& wait);  // Completes "waiting for ...".

// A run's progress: one line that is redrawn on a terminal, and plain lines elsewhere.
// If the last step is 0 there is only an evaluation, whose result is for the caller to show.
class Console {
 public:
  explicit Console(Step last_step);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void show_step(const StepRecord& step);
  void show_evaluation(const EvalRow& row) const;
  void show_status(const Status& status, Instant now);
  void warn(const std::string& text);  // Only the first few that differ; the log has them all.

 private:
  struct Work {
    double amount = 0;
    double seconds = 0;
  };

  struct Losses {
    double samples = 0;
    double groups = 0;
    [[nodiscard]] std::string text() const;  // Empty if there are none.
  };

  [[nodiscard]] std::string line() const;
  void redraw() const;

  bool terminal_;
  Step last_step_;
  Step step_;
  double reward_ = 0;
  const char* unit_ = "";  // Of work.
  Losses last_;
  Losses total_;
  int steps_without_gradient_ = 0;
  std::optional<double> best_taught_reward_;  // Above it, equal rewards mean a task well learned.
  std::deque<Work> recent_;
  std::string waiting_for_ = "the actors to start";
  std::optional<Instant> quiet_since_;
  std::set<std::string> warned_;
};

}  // namespace sluice
