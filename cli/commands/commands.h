#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "actors/protocol/termination.h"
#include "cli/trials/contact.h"
#include "runtime/os/files.h"

// Each may throw UserError, or Interrupted up to the start of training.
namespace sluice {

enum class ExitStatus : std::uint8_t { kFinished = 0, kFailed = 1, kBadInput = 2, kSignalled = 75 };
ExitStatus exit_status(Ending ending);

using Overrides = std::vector<std::string>;

// launch.cpp
ExitStatus run_command(const fs::path& config_file, const Overrides& overrides, bool or_resume,
                       bool trace);
ExitStatus resume_command(const std::string& trial, const Overrides& overrides,
                          const std::string& step, bool trace);
ExitStatus check_command(const fs::path& config_file, const Overrides& overrides);

// init_command.cpp
ExitStatus init_command(const fs::path& folder);

// doctor.cpp
ExitStatus doctor_command();

// report_command.cpp
ExitStatus report_command(const std::vector<std::string>& names, const fs::path& file);

// inspect.cpp
ExitStatus list_command(const std::string& experiment, bool json);
ExitStatus status_command(const std::string& trial, bool json);
ExitStatus stop_command(const std::string& trial);

// live_commands.cpp
ExitStatus scale_command(const TrialLocator& trial, const Overrides& counts);
ExitStatus set_command(const TrialLocator& trial, const Overrides& settings);

// agent_command.cpp
struct AgentFlags {
  std::string name;
  std::string address;
  std::string folder;
  std::string wait = "10m";
  std::string cpus = "auto";
  std::string gpus = "auto";
  std::string memory = "auto";
  std::vector<std::string> resources;  // name=amount
};
ExitStatus agent_command(const TrialLocator& trial, const AgentFlags& flags);

// eval_command.cpp
ExitStatus eval_command(const std::string& trial, const Overrides& overrides,
                        const std::string& step);

// export_command.cpp
ExitStatus export_command(const std::string& trial, const fs::path& target, const std::string& step,
                          bool adapter, const std::string& dtype);

}  // namespace sluice
