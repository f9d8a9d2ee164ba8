#pragma once

#include <string>

#include "actors/config/config.h"
#include "runtime/config/options.h"
#include "runtime/os/process.h"

namespace sluice {

// These functions locate the files and the Python that come with Sluice's programs, in a build
// folder and in an installation alike.

// The wheel's `sluice` command sets this variable.
inline constexpr auto kPythonVariable = "SLUICE_PYTHON";

fs::path shipped(const fs::path& name);  // Returns the path of a file in share/sluice/.
std::string worker_python();             // Throws UserError if the Python is missing.
// Returns the command that runs run_worker.py with these arguments.
Command worker_command(const std::vector<std::string>& arguments);

// Returns the command for the Python worker's `prepare`, `fetch` or `serve`. The worker reads
// `request` and the config as JSON from its standard input.
Command python_worker(const std::string& command, Config config, Json request);

inline fs::path python_script(const char* name) { return shipped("python") / name; }

}  // namespace sluice
