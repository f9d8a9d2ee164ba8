#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/os/process.h"

namespace sluice {

// A `sluice-engine` process that is started before its files and its assignment exist, so that it
// loads LibTorch while Python checks the task. The process touches nothing until it receives an
// actor's arguments.
class Standby {
 public:
  static constexpr auto kWord = "standby";  // The first argument of a standby process.
  explicit Standby(const Command& command) : Standby(command, connected_sockets()) {}

  // Sends the arguments of `actor` to the process, and hands the process to the caller. Returns
  // null if the process has died.
  [[nodiscard]] std::unique_ptr<ChildProcess> assign(const Command& actor) &&;

  // Runs in the standby process. Waits for an actor's arguments, and then redirects the process's
  // output to that actor's log.
  static std::vector<std::string> await_arguments();

 private:
  Standby(const Command& command, std::pair<File, File> sockets);

  File input_;
  std::unique_ptr<ChildProcess> process_;
};

using Standbys = std::map<std::string, Standby>;  // The keys are actors' names.

}  // namespace sluice
