// Finds the files and the Python that are installed with Sluice, and builds the commands that run
// its Python worker.

#include "cli/process/installation.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/config_writer.h"

namespace sluice {

fs::path shipped(const fs::path& name) {
  return own_executable().parent_path().parent_path() / "share/sluice" / name;
}

std::string worker_python() {
  const char* chosen = std::getenv(kPythonVariable);
  const std::string name = chosen != nullptr && *chosen != '\0' ? chosen : SLUICE_WORKER_PYTHON;
  if (const auto python = find_program(name)) return *python;
  throw UserError(
      "Sluice's Python, {}, is missing. Set {} to one with the packages of {}. In a checkout, "
      "scripts/sluice installs it",
      name, kPythonVariable, shipped("requirements.txt").string());
}

// -E and -P keep the user's PYTHONPATH and working folder out of the worker's imports. Rewards run
// in another process, which does see both.
Command worker_command(const std::vector<std::string>& arguments) {
  Command command{{worker_python(), "-E", "-P", python_script("run_worker.py")}};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return command;
}

Command python_worker(const std::string& command, Config config, Json request) {
  config.task.complete_sources();
  request["config"] = to_json(config.options());
  request["config"]["task"]["has_examples"] = config.is_supervised();
  request["reward_seconds"] = in_seconds(config.task.reward_timeout);
  request["episode_seconds"] = in_seconds(config.task.episode_timeout);
  request["startup_seconds"] = in_seconds(config.deadlines.startup);
  Command worker = worker_command({command});
  worker.input = request.dump();
  return worker;
}

}  // namespace sluice
