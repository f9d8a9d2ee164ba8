#include <barrier>
#include <deque>
#include <thread>
#include <vector>

#include "tests/strict/cuda_on_cpu.h"

namespace sluice::gpu {
namespace {

thread_local std::barrier<>* own_block = nullptr;
thread_local std::barrier<>* own_warp = nullptr;

}  // namespace

void run_threads(unsigned threads, const std::function<void()>& body) {
  std::barrier<> block(threads);
  std::deque<std::barrier<>> warps;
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

void block_barrier() { own_block->arrive_and_wait(); }
void warp_barrier() { own_warp->arrive_and_wait(); }

}  // namespace sluice::gpu
