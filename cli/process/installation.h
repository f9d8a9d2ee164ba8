#pragma once

#include <string>

#include "actors/config/config.h"
#include "runtime/config/options.h"
#include "runtime/os/process.h"

namespace sluice {

// What comes with the programs, in a build folder and in an installation alike.

inline constexpr auto kPythonVariable = "SLUICE_PYTHON";  // The wheel's command sets it.

fs::path shipped(const fs::path& name);  // In share/sluice/.
std::string worker_python();             // Throws UserError if it is missing.
Command worker_command(const std::vector<std::string>& arguments);  // Those of run_worker.py.

// Runs one of the worker's commands: prepare or serve. It reads `request` and the config
// as JSON from its standard input.
Command python_worker(const std::string& command, Config config, Json request);

inline fs::path python_script(const char* name) { return shipped("python") / name; }

}  // namespace sluice
