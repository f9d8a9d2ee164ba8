#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "actors/protocol/termination.h"
#include "cli/launcher/task_inputs.h"
#include "cli/trials/contact.h"
#include "runtime/os/files.h"

// The entry points of the `sluice` subcommands. Each may throw UserError, and may throw Interrupted
// until training starts.
namespace sluice {

enum class ExitStatus : std::uint8_t { kFinished = 0, kFailed = 1, kBadInput = 2, kSignalled = 75 };
ExitStatus exit_status(Ending ending);

using Overrides = std::vector<std::string>;

// These commands are defined in launch.cpp.
ExitStatus run_command(const fs::path& config_file, const Overrides& overrides, bool or_resume,
                       bool trace);
ExitStatus resume_command(const std::string& trial, const Overrides& overrides,
                          const std::string& step, bool trace);
ExitStatus check_command(const fs::path& config_file, const Overrides& overrides,
                         const TriedSample& tried);

// The flags of `sluice plan`, which is defined in plan_command.cpp. An empty one means this
// machine's.
struct PlanFlags {
  std::string gpus;
  std::string memory;
  bool json = false;
};
ExitStatus plan_command(const fs::path& config_file, const Overrides& overrides,
                        const PlanFlags& flags);

// This command is defined in init_command.cpp.
ExitStatus init_command(const fs::path& folder, const std::string& example);

// This command is defined in doctor.cpp.
ExitStatus doctor_command();

// This command is defined in report_command.cpp.
ExitStatus report_command(const std::vector<std::string>& names, const fs::path& file);

// These commands are defined in inspect.cpp.
ExitStatus list_command(const std::string& experiment, bool json);
ExitStatus status_command(const std::string& trial, bool json);
ExitStatus stop_command(const std::string& trial);

// This command is defined in samples_command.cpp.
ExitStatus samples_command(const std::string& trial, const std::string& step, bool held_out,
                           bool json);

// These commands are defined in live_commands.cpp.
ExitStatus scale_command(const TrialLocator& trial, const Overrides& counts);
ExitStatus set_command(const TrialLocator& trial, const Overrides& settings);

// The flags of `sluice agent`, which is defined in agent_command.cpp.
struct AgentFlags {
  std::string name;
  std::string address;
  std::string folder;
  std::string wait = "10m";
  std::string cpus = "auto";
  std::string gpus = "auto";
  std::string memory = "auto";
  std::vector<std::string> resources;  // Each entry has the form name=amount.
};
ExitStatus agent_command(const TrialLocator& trial, const AgentFlags& flags);

// This command is defined in eval_command.cpp. `name` is a trial or a config file, and the
// completions go to `samples_file` unless that is empty.
ExitStatus eval_command(const std::string& name, const Overrides& overrides,
                        const std::string& step, const fs::path& samples_file);

// The flags of `sluice serve`, which is defined in serve_command.cpp.
struct ServeFlags {
  std::string host = "127.0.0.1";
  int port = 8000;
};
ExitStatus serve_command(const std::string& name, const Overrides& overrides,
                         const std::string& step, const ServeFlags& flags);

// This command is defined in export_command.cpp.
ExitStatus export_command(const std::string& trial, const fs::path& target, const std::string& step,
                          bool adapter, const std::string& dtype);

}  // namespace sluice
