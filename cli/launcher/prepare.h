#pragma once

#include <optional>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/identity.h"
#include "model/spec/model_spec.h"

namespace sluice {

// Checks a config against its model, data and machine before any actor starts, and resolves the
// settings that depend on them.

struct Prepared {
  Config config;  // The config, with the number of steps and the dtype resolved.
  Inputs inputs;
  std::string description;  // A summary of the trial for the console.
  ModelSpec model;          // The language model's spec, which a control task leaves empty.
  gpu::Survey gpus;
  std::int64_t trained_parameters = 0;
};

// The options of `prepare`.
struct Preparation {
  bool try_reward = false;
  StoredTrial trial{};  // What earlier launches have fixed. The fields are empty for a new trial.
  bool starting_model = true;  // Whether model.path is read.
  bool evaluates_only = false;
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
