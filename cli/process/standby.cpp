// Implements both ends of a standby: an engine process that starts early to load LibTorch, and then
// reads an actor's arguments from its standard input. The first argument is the trial's folder, and
// the last is the actor's name.

#include "cli/process/standby.h"

#include <fcntl.h>
#include <unistd.h>

#include <iostream>
#include <iterator>
#include <system_error>
#include <utility>

#include "runtime/os/log.h"
#include "runtime/wire/serialize.h"
#include "trial/folder.h"

namespace sluice {

Standby::Standby(const Command& command, std::pair<File, File> sockets)
    : input_(std::move(sockets.first)) {
  // The output is discarded: if the standby fails, its replacement fails too, and has a log.
  const File nowhere("/dev/null", O_WRONLY);
  process_ = std::make_unique<ChildProcess>(command, sockets.second, nowhere, nowhere);
}

std::unique_ptr<ChildProcess> Standby::assign(const Command& actor) && try {
  const std::vector<std::string> arguments(actor.arguments.begin() + 1, actor.arguments.end());
  const File input = std::move(input_);  // Closing the socket marks the end of the message.
  input.write(to_msgpack(arguments));
  return std::move(process_);
} catch (const std::system_error&) {
  return nullptr;
}

std::vector<std::string> Standby::await_arguments() {
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  auto arguments = from_msgpack<std::vector<std::string>>(input);
  const File log = open_log(TrialFolder(arguments.front()).log(arguments.back()));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(log.descriptor(), stream);
  return arguments;
}

}  // namespace sluice
