// Runs one job at a time on a thread of its own. A job returns a continuation, which collect() runs
// on the caller's thread once the event counter signals that the job has ended.

#include "runtime/actor/compute_thread.h"

#include <sys/eventfd.h>

#include "runtime/base/errors.h"

namespace sluice {

ComputeThread::ComputeThread()
    : ended_(File::event_counter()),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void ComputeThread::start(std::function<Continuation()> work) {
  INVARIANT(idle());
  const std::scoped_lock lock(mutex_);
  next_ = std::packaged_task<Continuation()>(std::move(work));
  running_ = next_.get_future();
  wake_.notify_one();
}

void ComputeThread::collect() {
  eventfd_t count = 0;
  if (::eventfd_read(descriptor(), &count) == 0) running_.get()();
}

void ComputeThread::serve(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!wake_.wait(lock, stop, [this] { return next_.valid(); })) return;
    auto work = std::exchange(next_, {});
    lock.unlock();
    work();
    ::eventfd_write(descriptor(), 1);
  }
}

}  // namespace sluice
