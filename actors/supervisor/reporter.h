#pragma once

#include <string>

#include "actors/protocol/host_protocol.h"
#include "actors/protocol/status.h"
#include "runtime/base/clock.h"
#include "trial/records.h"

namespace sluice {

// The launcher's console and logs.
class Reporter {
 public:
  virtual ~Reporter() = default;
  virtual void show_step(const StepRecord& step) = 0;
  virtual void show_evaluation(const EvalRow& row) = 0;
  virtual void show_status(const Status& status, Instant now) = 0;
  virtual void show_rewind() {}  // The journal has been cut back to a checkpoint, or is new.
  virtual void note_restart(Step /*reached*/, const std::string& text) { note(text); }
  virtual void note(const std::string& text) = 0;
  virtual void warn(const std::string& text) = 0;
  virtual void append_log(const LogText& log) = 0;
};

}  // namespace sluice
