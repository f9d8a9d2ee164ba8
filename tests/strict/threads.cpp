#include <pthread.h>
#include <semaphore.h>

#include <deque>
#include <thread>
#include <utility>

#include "tests/strict/cuda_on_cpu.h"

namespace sluice::gpu {
namespace {

// All std::barriers share some atomics, in which TSan would see an order that a GPU does not give.
class ThreadBarrier {
 public:
  explicit ThreadBarrier(unsigned threads) { ::pthread_barrier_init(&barrier_, nullptr, threads); }
  ThreadBarrier(const ThreadBarrier&) = delete;
  ThreadBarrier& operator=(const ThreadBarrier&) = delete;
  ~ThreadBarrier() { ::pthread_barrier_destroy(&barrier_); }

  void wait() { ::pthread_barrier_wait(&barrier_); }

 private:
  pthread_barrier_t barrier_{};
};

// Runs one job after another. Under a sanitizer, starting a thread costs far more than most kernels
// do. Its semaphores are its own, so that TSan sees no order between two threads of a block.
class ReusedThread {
 public:
  ReusedThread() {
    ::sem_init(&started_, 0, 0);
    ::sem_init(&finished_, 0, 0);
    thread_ = std::jthread([this] {
      for (take(started_); job_; take(started_)) {
        job_();
        ::sem_post(&finished_);
      }
    });
  }
  ReusedThread(const ReusedThread&) = delete;
  ReusedThread& operator=(const ReusedThread&) = delete;
  ~ReusedThread() { start(nullptr); }

  void start(std::function<void()> job) {
    job_ = std::move(job);
    ::sem_post(&started_);
  }
  void wait() { take(finished_); }

 private:
  static void take(sem_t& semaphore) {
    while (::sem_wait(&semaphore) != 0) continue;  // A signal has interrupted the wait.
  }

  sem_t started_{};
  sem_t finished_{};
  std::function<void()> job_;
  std::jthread thread_;
};

thread_local ThreadBarrier* own_block = nullptr;
thread_local ThreadBarrier* own_warp = nullptr;

}  // namespace

void run_threads(unsigned threads, const std::function<void()>& body) {
  ThreadBarrier block(threads);
  std::deque<ThreadBarrier> warps;
  while (warps.size() * kWarpThreads < threads) warps.emplace_back(kWarpThreads);
  static std::deque<ReusedThread> pool;
  while (pool.size() < threads) pool.emplace_back();
  for (unsigned thread = 0; thread < threads; ++thread) {
    pool[thread].start([&, thread] {
      threadIdx.x = thread;
      own_block = &block;
      own_warp = &warps[thread / kWarpThreads];
      body();
    });
  }
  for (unsigned thread = 0; thread < threads; ++thread) pool[thread].wait();
}

void block_barrier() { own_block->wait(); }
void warp_barrier() { own_warp->wait(); }

}  // namespace sluice::gpu
