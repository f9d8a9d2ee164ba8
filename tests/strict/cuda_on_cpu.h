#pragma once

#include <cstdint>
#include <functional>

// Enough of CUDA to run a kernel's source on a CPU, one block at a time. A block's threads are
// fibers in fibers.cpp, which is quick, or real threads in threads.cpp, whose races TSan can see.
namespace sluice::gpu {

struct Index {
  unsigned x = 0;
  unsigned y = 0;
};
inline thread_local Index threadIdx;
inline thread_local Index blockIdx;
inline thread_local Index blockDim;
inline thread_local Index gridDim;

inline constexpr unsigned kMaxBlockThreads = 1024;
inline constexpr unsigned kWarpThreads = 32;

// Calls `body` once in each of a block's threads, whose number is a multiple of a warp's. Only
// one call may run at a time.
void run_threads(unsigned threads, const std::function<void()>& body);

// For the threads of `body`. A barrier returns once all of the block or the warp have reached it.
void block_barrier();
void warp_barrier();

}  // namespace sluice::gpu
