#pragma once

#include <cstddef>

#include "gpu/gpu.h"
#include "runtime/wire/buffer_pool.h"

namespace sluice {

// Buffers for whole weights, in the memory that a process computes from. On a GPU the `usual`
// number of them is taken at once, before LibTorch's cache can grow into their room.
inline BufferPool weight_buffers(bool on_gpu, std::size_t bytes, int usual) {
  if (on_gpu) return {[bytes] { return gpu::backend().allocate(bytes); }, usual};
  return host_pool_of(bytes);
}

}  // namespace sluice
