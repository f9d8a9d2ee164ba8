#pragma once

#include <cstddef>
#include <span>

#include "runtime/buffer_pool.h"
#include "runtime/clock.h"
#include "runtime/network/access.h"
#include "transfer/transport.h"

namespace sluice {

// One end's view of the way that weights take.
struct Route {
  Transport transport = Transport::kSharedMemory;
  bool on_gpu = false;  // This end.
  Duration deadline = std::chrono::minutes(1);
  std::string host{};
  Access access{};

  // These are for this end's memory. On a GPU the `usual` number of buffers is taken at once,
  // before LibTorch's cache can grow into their room.
  [[nodiscard]] BufferPool pool_of(std::size_t bytes, int usual) const;
  void copy(std::span<const char> from, char* to) const;
};

}  // namespace sluice
