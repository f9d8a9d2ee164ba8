#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "runtime/os/files.h"

namespace sluice {

// Runs one long computation at a time, so that an actor answers while it computes.
class ComputeThread {
 public:
  using Continuation = std::function<void()>;

  ComputeThread();

  [[nodiscard]] bool idle() const { return !running_.valid(); }
  void start(std::function<Continuation()> work);

  // Returns a descriptor that becomes readable when the work has ended.
  [[nodiscard]] int descriptor() const { return ended_.descriptor(); }
  // If the work has ended, runs its continuation on the calling thread, or rethrows its exception.
  void collect();

 private:
  void serve(const std::stop_token& stop);

  File ended_;
  std::future<Continuation> running_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::packaged_task<Continuation()> next_;  // Guarded by mutex_.
  std::jthread thread_;
};

}  // namespace sluice
