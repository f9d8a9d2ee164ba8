#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sluice {

// How weights get from the learner to the servers. With shared memory, a server on another host
// takes the stream.
enum class Transport : std::uint8_t { kAuto, kSharedMemory, kCudaIpc, kNccl, kZeroMq, kStream };

inline constexpr std::array kTransportNames{"auto", "shared_memory", "cuda_ipc",
                                            "nccl", "zeromq",        "stream"};

inline std::string_view name_of(Transport transport) {
  return kTransportNames.at(static_cast<std::size_t>(transport));
}

// Whether the learner sends them to a team of servers. Otherwise each server fetches them itself.
inline bool is_broadcast(Transport transport) {
  return transport == Transport::kNccl || transport == Transport::kZeroMq;
}

// Whether the learner puts them in the host's memory.
inline bool is_published_on_host(Transport transport) {
  return transport == Transport::kSharedMemory || transport == Transport::kStream;
}

// How many copies of the weights each end usually has on its GPU, for this.
inline constexpr int kServerBuffers = 2;  // Those served, and those arriving.
inline int learner_buffers(Transport transport) {
  if (is_published_on_host(transport)) return 0;
  return is_broadcast(transport) ? 2 : 1;
}

}  // namespace sluice
