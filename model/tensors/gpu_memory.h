#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <cstdint>

#include "gpu/gpu.h"

namespace sluice {

// Returns the memory that LibTorch has cached, and that no tensor uses, to the GPU.
inline void release_cached_memory(c10::Device device) {
  if (!device.is_cpu()) c10::getDeviceAllocator(device.type())->emptyCache();
}

// Measures the peak bytes that a process's tensors and weight buffers take on a GPU, beyond what
// they took when the meter was made. Make a meter only after the process has had a tensor on that
// GPU.
class GpuMemoryMeter {
 public:
  // The constructor also returns LibTorch's cached, unused memory to the GPU.
  explicit GpuMemoryMeter(c10::Device device)
      : allocator_(c10::getDeviceAllocator(device.type())), index_(device.index()) {
    release_cached_memory(device);
    allocator_->resetPeakStats(index_);
    before_ = peak();
  }

  [[nodiscard]] std::int64_t peak() const {
    return allocator_->getDeviceStats(index_).requested_bytes[0].peak +
           static_cast<std::int64_t>(gpu::backend().bytes_allocated(index_)) - before_;
  }

  [[nodiscard]] std::int64_t current() const {
    const auto requested = allocator_->getDeviceStats(index_).requested_bytes[0];
    return peak() - requested.peak + requested.current;
  }

  // Returns the bytes that LibTorch's allocator holds but no tensor uses: its cache and its
  // fragmentation.
  [[nodiscard]] std::int64_t unused() const {
    const auto stats = allocator_->getDeviceStats(index_);
    return stats.reserved_bytes[0].current - stats.requested_bytes[0].current;
  }

 private:
  c10::DeviceAllocator* allocator_;
  c10::DeviceIndex index_;
  std::int64_t before_ = 0;
};

}  // namespace sluice
