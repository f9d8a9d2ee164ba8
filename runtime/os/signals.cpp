#include "runtime/os/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace sluice {
namespace {

File queue_of(const sigset_t& set) {
  return File::adopt(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "the signal queue");
}

}  // namespace

sigset_t block_signals(const std::vector<int>& numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

Signals::Signals(const std::vector<int>& numbers) : file_(queue_of(block_signals(numbers))) {}

std::optional<int> Signals::next() const {
  signalfd_siginfo info{};
  if (::read(descriptor(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void Signals::wait(Duration timeout) const { is_readable_within(timeout, file_); }

}  // namespace sluice
