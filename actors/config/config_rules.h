#pragma once

#include "actors/config/config.h"

// The config rules that span several keys.
namespace sluice {

// Returns the defaults for a control task (a task without a language model, such as CartPole),
// which would not learn with a language model's defaults.
Config control_defaults();

// Throws UserError if keys contradict each other, or if a key is set that this task would not use.
void check_together(const Config& config);

}  // namespace sluice
