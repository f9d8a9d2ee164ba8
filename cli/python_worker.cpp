#include "cli/python_worker.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "runtime/config_writer.h"
#include "runtime/errors.h"

namespace sluice {

std::string worker_python() {
  if (::access(SLUICE_WORKER_PYTHON, X_OK) == 0) return SLUICE_WORKER_PYTHON;
  throw UserError(
      "the worker's Python, {}, is missing. scripts/sluice installs it; with plain CMake, set "
      "-DSLUICE_WORKER_PYTHON",
      SLUICE_WORKER_PYTHON);
}

fs::path python_script(const char* name) { return fs::path(SLUICE_PYTHON_FOLDER) / name; }

Command python_worker(const std::string& command, Config config, Json request) {
  request["config"] = to_json(config.options());
  request["reward_seconds"] = in_seconds(config.task.reward_timeout);
  request["episode_seconds"] = in_seconds(config.task.episode_timeout);
  request["startup_seconds"] = in_seconds(config.deadlines.startup);
  // -I keeps the user's PYTHONPATH and folder out of the worker. Rewards run apart, and have them.
  return {.arguments = {worker_python(), "-I", python_script("run_worker.py"), command},
          .input = request.dump()};
}

}  // namespace sluice
