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

fs::path engine_program();

// An actor exits with this if the fault is in its input, which a successor would share.
inline constexpr int kFatalStatus = 2;

// The command for one of the C++ actors: `sluice actor`, or `sluice-engine` if it has tensors.
Command actor_command(const TrialFolder& folder, const Assignment& assignment,
                      bool has_tensors = false);
inline constexpr std::size_t kActorArguments = 5;

// A running actor, as its parent sees it. What it prints goes to its log.
class ActorProcess {
 public:
  ActorProcess(std::string name, const Command& command, const TrialFolder& folder,
               std::optional<Standby> standby = {});

  [[nodiscard]] pid_t pid() const { return process_->pid(); }
  // With its name and its last words; empty while it lives.
  [[nodiscard]] std::optional<Death> death();

 private:
  std::string name_;
  File log_;  // It stays open, since the file may be removed.
  std::int64_t log_start_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace sluice
