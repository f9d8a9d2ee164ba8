#pragma once

#include <string>

#include "actors/protocol/host_protocol.h"
#include "actors/protocol/status.h"
#include "runtime/base/clock.h"
#include "trial/records.h"

namespace sluice {

// The interface through which the supervisor writes to the launcher's console and logs.
class Reporter {
 public:
  virtual ~Reporter() = default;
  virtual void show_step(const StepRecord& step) = 0;
  virtual void show_evaluation(const EvalRow& row) = 0;
  virtual void show_status(const Status& status, Instant now) = 0;
  // This is called when the journal (the metrics, ledger and samples files) is new or has been cut
  // back to a checkpoint.
  virtual void show_rewind() {}
  virtual void note_restart(Step /*reached*/, const std::string& text) { note(text); }
  virtual void note(const std::string& text) = 0;
  virtual void warn(const std::string& text) = 0;
  virtual void append_log(const LogText& log) = 0;
};

}  // namespace sluice
