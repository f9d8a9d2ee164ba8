#pragma once

#include <map>
#include <string>

#include "actors/supervisor/processes.h"
#include "actors/supervisor/reporter.h"

namespace sluice {

// A host that starts nothing, and a console that keeps what it is shown.
struct QuietReporter : Reporter, Processes {
  [[nodiscard]] std::string relay() const override { return "tcp://head:1"; }
  void route(const Routes& /*routes*/) override {}
  int start(const Assignment& assignment) override {
    current[assignment.actor.name] = assignment.actor;
    return ++starts;
  }
  void dismiss(const std::string& actor) override { current.erase(actor); }
  void show_step(const StepRecord& /*step*/) override {}
  void show_evaluation(const EvalRow& /*row*/) override {}
  void show_status(const Status& shown, Instant /*now*/) override { status = shown; }
  void note(const std::string& text) override { notes += text + "\n"; }
  void warn(const std::string& text) override { note(text); }
  void append_log(const LogText& /*log*/) override {}

  std::map<std::string, ActorId> current;
  int starts = 0;
  Status status;
  std::string notes;
};

}  // namespace sluice
