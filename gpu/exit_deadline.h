#pragma once

#include <spdlog/spdlog.h>

#include <cstdlib>
#include <functional>
#include <stop_token>
#include <thread>

#include "runtime/network/communicator.h"

// An NCCL kernel that waits for a dead peer spins until it is aborted, and other CUDA calls can
// block behind that kernel, even the calls of the thread that would abort it. Then only the end of
// the process frees the GPU, and the supervisor starts a new process.
namespace sluice::gpu {

inline constexpr Duration kMaxAbort = std::chrono::seconds(30);

[[noreturn]] inline void give_up_on_the_gpu() {
  spdlog::critical("an NCCL operation could not be aborted");
  std::_Exit(EXIT_FAILURE);
}

// Ends the process if this object still exists kMaxAbort after `stop` was requested.
class ExitDeadline {
 public:
  explicit ExitDeadline(const std::stop_token& stop)
      : on_stop_(stop, [this] { countdown_ = std::jthread(count_down); }) {}

 private:
  static void count_down(const std::stop_token& gone) {
    if (!is_requested_within(kMaxAbort, gone)) give_up_on_the_gpu();
  }

  std::jthread countdown_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace sluice::gpu
