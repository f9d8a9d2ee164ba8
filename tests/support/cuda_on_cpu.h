#pragma once

#include <array>
#include <barrier>
#include <deque>
#include <thread>
#include <vector>

// Enough of CUDA to run a kernel's text on a CPU: one block at a time, a real thread for each of
// its threads. Include it before the kernel. NOLINTBEGIN(bugprone-reserved-identifier): they are
// CUDA's.
#define __global__
#define __device__
#define __shared__ static

namespace sluice::gpu {

struct Index {
  unsigned x = 0;
  unsigned y = 0;
};
inline thread_local Index threadIdx;
inline thread_local Index blockIdx;
inline thread_local Index blockDim;
inline thread_local std::barrier<>* block_barrier = nullptr;
inline thread_local std::barrier<>* warp_barrier = nullptr;

inline float __shfl_xor_sync(unsigned /*mask*/, float value, unsigned distance) {
  static std::array<float, 1024> offered;
  offered[threadIdx.x] = value;
  warp_barrier->arrive_and_wait();
  const float taken = offered[threadIdx.x ^ distance];
  warp_barrier->arrive_and_wait();
  return taken;
}
inline void __syncthreads() { block_barrier->arrive_and_wait(); }
// NOLINTEND(bugprone-reserved-identifier)

void launch_on_cpu(Index blocks, unsigned threads, auto kernel) {
  std::barrier<> barrier(threads);
  std::deque<std::barrier<>> warps;
  while (warps.size() * 32 < threads) warps.emplace_back(32);
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      threadIdx.x = thread;
      blockDim.x = threads;
      block_barrier = &barrier;
      warp_barrier = &warps[thread / 32];
      for (unsigned block = 0; block < blocks.x * blocks.y; ++block) {
        blockIdx = {block % blocks.x, block / blocks.x};
        kernel();
        __syncthreads();
      }
    });
  }
}

}  // namespace sluice::gpu
