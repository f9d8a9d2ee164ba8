// Turns signals and the file that `sluice stop` writes into a request to stop. A Ctrl-C after that
// request means to stop at once.

#include "cli/process/stop_requests.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

namespace sluice {
namespace {

Signals launcher_signals() {
  // A process that reads this process's output may exit early.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // An ignored SIGCHLD would hide how children end.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  block_signals({SIGXFSZ});  // With SIGXFSZ blocked, a write past a quota is an ordinary error.
  std::vector numbers{SIGCHLD};
  for (const int number : kStopSignals) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    const bool under_nohup = number == SIGHUP && action.sa_handler == SIG_IGN;
    if (!under_nohup) numbers.push_back(number);
  }
  return Signals(numbers);
}

}  // namespace

StopRequests::StopRequests() : signals_(launcher_signals()) {}

bool StopRequests::poll() {
  bool child_ended = false;
  while (const auto signal = signals_.next()) {
    if (signal == SIGCHLD) {
      child_ended = true;
    } else if (!asked_) {
      asked_ = Ending::kSignalled;
      first_signal_ = signal;
    } else if (signal == SIGINT) {
      at_once_ = true;
    }
  }
  std::error_code ignored;
  if (!asked_ && fs::exists(file_, ignored)) asked_ = Ending::kStopped;
  return child_ended;
}

void StopRequests::pause(Duration time) {
  signals_.wait(time);
  poll();
  if (asked_) throw Interrupted(*asked_);
}

std::string StopRequests::output_of(const Command& command, const char* who,
                                    const std::function<void()>& meanwhile) {
  const File output = File::in_memory("sluice-answer");
  const File errors = File::adopt(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "standard error");
  ChildProcess child(command, output, errors);
  while (!child.ending()) {
    if (!meanwhile) {
      pause(kTick);
      continue;
    }
    signals_.wait(kTick);
    meanwhile();
  }
  if (output.size() == 0)
    throw std::runtime_error(std::string(who) + " " + child.ending().value_or(""));
  return output.read_from(0);
}

}  // namespace sluice
