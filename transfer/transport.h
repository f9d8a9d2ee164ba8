#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sluice {

// The ways in which weights travel from the learner to the generation servers. With shared memory,
// a server on another host uses the network stream instead.
enum class Transport : std::uint8_t { kAuto, kSharedMemory, kCudaIpc, kNccl, kZeroMq, kStream };

inline constexpr std::array kTransportNames{"auto", "shared_memory", "cuda_ipc",
                                            "nccl", "zeromq",        "stream"};

inline std::string_view name_of(Transport transport) {
  return kTransportNames.at(static_cast<std::size_t>(transport));
}

// Returns whether the learner sends the weights to a process group of servers. Otherwise each
// server fetches the weights itself.
inline bool is_broadcast(Transport transport) {
  return transport == Transport::kNccl || transport == Transport::kZeroMq;
}

// Returns whether the learner puts the weights in host memory.
inline bool is_published_on_host(Transport transport) {
  return transport == Transport::kSharedMemory || transport == Transport::kStream;
}

// The number of copies of the weights that each end usually keeps on its GPU for transfers.
inline constexpr int kServerBuffers = 2;  // One copy is being served while the next arrives.
inline int learner_buffers(Transport transport) {
  if (is_published_on_host(transport)) return 0;
  return is_broadcast(transport) ? 2 : 1;
}

}  // namespace sluice
