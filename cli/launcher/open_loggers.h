#pragma once

#include "actors/config/config.h"
#include "trial/folder.h"
#include "watch/loggers.h"

namespace sluice {

// Opens the metric loggers that the config asks for, such as TensorBoard. Call this once the trial
// has its config.yaml.
Loggers open_loggers(const Config& config, const TrialFolder& folder);

void show_warnings(Loggers& loggers);  // Writes the loggers' warnings to the console and the log.

}  // namespace sluice
