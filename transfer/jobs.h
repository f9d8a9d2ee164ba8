#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <variant>

#include "rollout/trajectory.h"
#include "runtime/network/communicator.h"
#include "runtime/os/shared_memory.h"
#include "runtime/wire/fields.h"

// What actors ask of their engines to move weights, each with its result. These run in the transfer
// lane, so learning and decoding go on. A Frame here may be in a GPU's memory.
namespace sluice {

// Where a server on another host fetches weights.
struct WeightSource {
  std::string host;
  std::string stream;
  WIRE_FIELDS(host, stream);
};
inline std::string stream_name(const SharedHandle& handle) {
  return std::to_string(handle.pid) + "-" + std::to_string(handle.inode) + "-" +
         std::to_string(handle.edition);
}

// One version's weights, which no later update changes.
struct Offer {
  SharedHandle handle{};  // For servers that fetch them,
  Frame bytes{};          // or else for a broadcast.
  WeightSource source{};
};

struct CreateProcessGroupJob {
  static constexpr auto kName = "create process group";
};
struct ProcessGroupCreated {
  std::string process_group;
};

struct SendJob {
  static constexpr auto kName = "send weights";
  GroupRank group_rank;
  std::stop_token stop;
  Frame bytes;
};
struct Sent {
  std::string error{};
};

using PublisherJob = std::variant<CreateProcessGroupJob, SendJob>;

struct PublishedWeights {
  PolicyVersion version;
  SharedHandle handle;
  WeightSource source{};
  WIRE_FIELDS(version, handle, source);
};
struct FetchJob {
  static constexpr auto kName = "fetch weights";
  PublishedWeights weights;
  std::stop_token stop{};
};
struct ReceiveJob {
  static constexpr auto kName = "receive weights";
  GroupRank group_rank;
  std::stop_token stop;
  PolicyVersion version;
};

// Whole weights, in the memory that the server computes from.
struct StagedWeights {
  static constexpr auto kName = "swap weights";
  PolicyVersion version;
  Frame bytes;
};
struct Staged {
  std::optional<StagedWeights> weights;  // Empty if they were withdrawn, or the team broke.
  std::string error{};                   // In the second case.
};

using SubscriberJob = std::variant<FetchJob, ReceiveJob>;

}  // namespace sluice
