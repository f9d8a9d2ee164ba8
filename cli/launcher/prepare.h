#pragma once

#include <optional>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/plan/memory_budget.h"
#include "cli/launcher/task_inputs.h"

namespace sluice {

// Checks a config against its model, data and machine before any actor starts, and resolves the
// settings that depend on them.

struct Prepared {
  Config config;  // The config that the actors get, in which the plan has resolved each `auto`.
  // The config that the trial stores. It keeps those `auto`s, so that a resume is planned afresh,
  // but has the number of steps and the dtype resolved.
  Config stored;
  Inputs inputs;
  std::string description;  // A summary of the trial for the console.
  Workload workload;        // A control task leaves this empty.
  Machine machine;
  std::int64_t trained_parameters = 0;
  // This is empty if the trial is known to fit in memory, and otherwise says what was not checked.
  std::string unchecked{};
  std::string adapted_name{};  // With LoRA, the name of the model that the adapters are for.
};

// Downloads and checks model, data and reward. Throws UserError or Interrupted.
Prepared prepare(Config config, const Preparation& what, StopRequests& stop);

// Writes a new trial's base/ folder, which holds the files that accompany the weights: config.json
// and any tokenizer. It also copies the weights that are not trained, so that an export does not
// need the starting model.
void write_base(const Prepared& prepared, const TrialFolder& trial);

// Throws UserError if the actors of `changed` do not fit beside those that were planned.
void check_room(const Prepared& prepared, Config changed);

}  // namespace sluice
