#pragma once

#include <optional>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/identity.h"
#include "model/spec/model_spec.h"

namespace sluice {

struct Prepared {
  Config config;  // With the number of steps and the dtype settled.
  Inputs inputs;
  std::string description;  // For the console.
  ModelSpec model;          // Unless it is a control task.
  gpu::Survey gpus;
  std::int64_t trained_parameters = 0;
};

struct Preparation {
  bool try_reward = false;
  StoredTrial trial{};         // Its parts are empty for a new one.
  bool starting_model = true;  // Whether model.path is read.
  bool evaluates_only = false;
};

// Downloads and checks model, data and reward. Throws UserError or Interrupted.
Prepared prepare(Config config, const Preparation& what, StopRequests& stop);

// Writes what goes with the weights in a new trial's model: its config.json, and any tokenizer.
void write_base(const Prepared& prepared, const fs::path& base);

// Throws UserError if the actors of `changed` do not fit beside those that were planned.
void check_room(const Prepared& prepared, Config changed);

}  // namespace sluice
