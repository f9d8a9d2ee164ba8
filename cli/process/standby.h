#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/os/process.h"

namespace sluice {

// An engine that is started before its files and its assignment are there, so that it loads
// LibTorch while Python checks the task. It touches nothing until it gets an actor's arguments.
class Standby {
 public:
  static constexpr auto kWord = "standby";  // Its first argument.
  explicit Standby(const Command& command) : Standby(command, connected_sockets()) {}

  // Gives it the arguments of `actor`, and its process to the caller. Null if it has died.
  [[nodiscard]] std::unique_ptr<ChildProcess> assign(const Command& actor) &&;

  // In the engine. From then on, what it prints goes to the actor's log.
  static std::vector<std::string> await_arguments();

 private:
  Standby(const Command& command, std::pair<File, File> sockets);

  File input_;
  std::unique_ptr<ChildProcess> process_;
};

using Standbys = std::map<std::string, Standby>;  // By the actor's name.

}  // namespace sluice
