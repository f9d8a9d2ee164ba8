#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <cstdint>

#include "gpu/gpu.h"

namespace sluice {

// Measures the most bytes that a process's tensors and weight buffers take on a GPU at one time,
// beyond what they took when it was made. Make it only once the process has had a tensor there.
class GpuMemoryMeter {
 public:
  // It also gives LibTorch's unused memory back to the GPU.
  explicit GpuMemoryMeter(c10::Device device)
      : allocator_(c10::getDeviceAllocator(device.type())), index_(device.index()) {
    allocator_->emptyCache();
    allocator_->resetPeakStats(index_);
    before_ = peak();
  }

  [[nodiscard]] std::int64_t peak() const {
    return allocator_->getDeviceStats(index_).requested_bytes[0].peak +
           static_cast<std::int64_t>(gpu::backend().bytes_allocated()) - before_;
  }

  // What LibTorch's allocator holds now and no tensor has: its cache, and the gaps in it.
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
