#include "transfer/route.h"

#include <algorithm>

#include "gpu/gpu.h"

namespace sluice {

BufferPool Route::pool_of(std::size_t bytes, int usual) const {
  if (on_gpu) return {[bytes] { return gpu::allocate(bytes); }, usual};
  return host_pool_of(bytes);
}

void Route::copy(std::span<const char> from, char* to) const {
  if (on_gpu) return gpu::copy(from, to);
  std::ranges::copy(from, to);
}

}  // namespace sluice
