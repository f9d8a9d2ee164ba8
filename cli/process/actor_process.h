#pragma once

#include <memory>
#include <optional>
#include <string>

#include "actors/protocol/host_protocol.h"
#include "cli/process/standby.h"
#include "runtime/os/process.h"
#include "runtime/wire/packet.h"
#include "trial/folder.h"

namespace sluice {

// Starts an actor as a child process, and reports how that process died.

fs::path engine_program();

// An actor exits with this status if the fault is in its input, so that a replacement would fail
// too.
inline constexpr int kFatalStatus = 2;

// Returns the command for a C++ actor: `sluice actor`, or `sluice-engine` if the actor has tensors.
Command actor_command(const TrialFolder& folder, const Assignment& assignment,
                      bool has_tensors = false);
inline constexpr std::size_t kActorArguments = 5;

// A running actor, as its parent sees it. The actor's output goes to its log.
class ActorProcess {
 public:
  ActorProcess(std::string name, const Command& command, const TrialFolder& folder,
               std::optional<Standby> standby = {});

  [[nodiscard]] pid_t pid() const { return process_->pid(); }
  // Returns the cause of death, with the actor's name and its last logged error, or nothing while
  // the actor lives.
  [[nodiscard]] std::optional<ExitInfo> death();

 private:
  std::string name_;
  File log_;  // The log is kept open, since the file may be removed.
  std::int64_t log_start_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace sluice
