#pragma once

#include <cstdint>

namespace sluice::strict {

// What a process has asked of the strict device so far.
struct Counts {
  std::int64_t launches = 0;  // Sluice's kernels, and LibTorch's operators that compute.
  std::int64_t graph_launches = 0;
  std::int64_t graph_kernels = 0;  // What those graphs have run, which `launches` leaves out.
  std::int64_t bytes_to_device = 0;
  std::int64_t bytes_to_host = 0;
  std::int64_t pageable_bytes = 0;      // The part of those two whose host memory was not pinned.
  std::int64_t waits = 0;               // Calls in which the host would wait for a GPU's queue.
  std::int64_t pinned_allocations = 0;  // By Backend::allocate_pinned.

  Counts operator-(const Counts& before) const {
    return {launches - before.launches,
            graph_launches - before.graph_launches,
            graph_kernels - before.graph_kernels,
            bytes_to_device - before.bytes_to_device,
            bytes_to_host - before.bytes_to_host,
            pageable_bytes - before.pageable_bytes,
            waits - before.waits,
            pinned_allocations - before.pinned_allocations};
  }
};

// The strict device's backend is also this.
class Counter {
 public:
  virtual ~Counter() = default;
  virtual Counts counts() = 0;
};

}  // namespace sluice::strict
