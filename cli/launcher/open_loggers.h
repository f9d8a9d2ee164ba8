#pragma once

#include "actors/config/config.h"
#include "trial/folder.h"
#include "watch/loggers.h"

namespace sluice {

// Those that the config asks for. Call it once the trial has its config.yaml.
Loggers open_loggers(const Config& config, const TrialFolder& folder);

void show_warnings(Loggers& loggers);  // On the console and in the log.

}  // namespace sluice
