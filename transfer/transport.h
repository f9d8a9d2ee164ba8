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

// Returns whether the learner copies each version into host memory, from which each server fetches
// it. Otherwise the servers get the learner's own weights, in a broadcast that the learner directs.
inline bool is_published_on_host(Transport transport) {
  return transport == Transport::kSharedMemory || transport == Transport::kStream;
}
inline bool is_broadcast(Transport transport) { return !is_published_on_host(transport); }

}  // namespace sluice
