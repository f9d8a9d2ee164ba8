#pragma once

#include <cstddef>

#include "gpu/gpu.h"
#include "runtime/wire/buffer_pool.h"

namespace sluice {

// Returns a pool of buffers that each hold all the weights, in the memory that the process computes
// from. On a GPU, the `usual` number of buffers is allocated at once, before LibTorch's cache can
// grow into that room.
inline BufferPool weight_buffers(bool on_gpu, std::size_t bytes, int usual) {
  if (on_gpu) return {[bytes] { return gpu::backend().allocate(bytes); }, usual};
  return host_pool_of(bytes);
}

}  // namespace sluice
