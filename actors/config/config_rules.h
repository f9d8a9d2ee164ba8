#pragma once

#include "actors/config/config.h"

namespace sluice {

// What a control task's config starts from, since a language model's defaults would not learn.
Config control_defaults();

// Throws UserError if keys contradict each other, or if one is set that this task would not use.
void check_together(const Config& config);

}  // namespace sluice
