#include <pthread.h>

#include <deque>
#include <thread>
#include <vector>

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

thread_local ThreadBarrier* own_block = nullptr;
thread_local ThreadBarrier* own_warp = nullptr;

}  // namespace

void run_threads(unsigned threads, const std::function<void()>& body) {
  ThreadBarrier block(threads);
  std::deque<ThreadBarrier> warps;
  while (warps.size() * kWarpThreads < threads) warps.emplace_back(kWarpThreads);
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      threadIdx.x = thread;
      own_block = &block;
      own_warp = &warps[thread / kWarpThreads];
      body();
    });
  }
}

void block_barrier() { own_block->wait(); }
void warp_barrier() { own_warp->wait(); }

}  // namespace sluice::gpu
