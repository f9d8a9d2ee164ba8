#pragma once

#include <string>

#include "actors/config.h"
#include "runtime/options.h"
#include "runtime/process.h"

namespace sluice {

std::string worker_python();               // Throws UserError if it is missing.
fs::path python_script(const char* name);  // One of those in python/.

// Runs one of the worker's commands: prepare or serve. It reads `request` and the config
// as JSON from its standard input.
Command python_worker(const std::string& command, Config config, Json request);

}  // namespace sluice
