#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <utility>

#include "runtime/base/errors.h"
#include "tests/strict/cuda_on_cpu.h"

namespace sluice::gpu {
namespace {

using boost::context::fiber;

struct Barrier {
  unsigned arrived = 0;
  unsigned round = 0;
};

// The block that is running. A thread that reaches a barrier hands over to the next one there.
struct FiberBlock {
  static constexpr unsigned kHost = kMaxBlockThreads;

  void switch_to(unsigned next) {
    previous = std::exchange(threadIdx.x, next);
    fiber left = std::move(suspended[next]).resume();
    suspended[previous] = std::move(left);
  }

  // For the `count` threads from `first` on.
  void wait_at(Barrier& barrier, unsigned first, unsigned count) {
    const unsigned round = barrier.round;
    if (++barrier.arrived == count) barrier = {0, round + 1};
    idle_switches = 0;
    while (barrier.round == round) {
      const unsigned next = threadIdx.x + 1 == first + count ? first : threadIdx.x + 1;
      INVARIANT(suspended[next] && ++idle_switches < 4 * kMaxBlockThreads);  // Or it is a deadlock.
      switch_to(next);
    }
  }

  std::array<fiber, kMaxBlockThreads + 1> suspended;
  unsigned previous = kHost;
  unsigned threads = 0;
  unsigned idle_switches = 0;
  Barrier whole;
  std::array<Barrier, kMaxBlockThreads / kWarpThreads> warps;
};

FiberBlock fiber_block;

}  // namespace

void run_threads(unsigned threads, const std::function<void()>& body) {
  static boost::context::pooled_fixedsize_stack stacks((32 << 10) + 320);  // To spare the cache.
  FiberBlock& block = fiber_block;
  block.threads = threads;
  for (unsigned thread = 0; thread < threads; ++thread) {
    block.suspended[thread] = fiber(std::allocator_arg, stacks, [&](fiber&& left) {
      block.suspended[block.previous] = std::move(left);
      body();
      block.previous = std::exchange(threadIdx.x, FiberBlock::kHost);
      return std::move(block.suspended[FiberBlock::kHost]);
    });
  }
  threadIdx.x = FiberBlock::kHost;
  for (unsigned thread = 0; thread < threads; ++thread) {
    while (block.suspended[thread]) block.switch_to(thread);
  }
}

void block_barrier() { fiber_block.wait_at(fiber_block.whole, 0, fiber_block.threads); }

void warp_barrier() {
  const unsigned warp = threadIdx.x / kWarpThreads;
  fiber_block.wait_at(fiber_block.warps[warp], warp * kWarpThreads, kWarpThreads);
}

}  // namespace sluice::gpu
