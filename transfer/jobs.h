#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <variant>

#include "rollout/trajectory.h"
#include "runtime/network/communicator.h"
#include "runtime/os/shared_memory.h"
#include "runtime/wire/fields.h"

// The jobs by which actors have their engines move weights, each with its result. These jobs run in
// the transfer lane, concurrently with learning and decoding. A Frame (a shared byte buffer) here
// may be in a GPU's memory.
namespace sluice {

// The address from which a server on another host fetches weights.
struct WeightSource {
  std::string host;
  std::string stream;
  WIRE_FIELDS(host, stream);
};
inline std::string stream_name(const SharedHandle& handle) {
  return std::to_string(handle.pid) + "-" + std::to_string(handle.inode) + "-" +
         std::to_string(handle.edition);
}

// Says where servers that fetch their weights find those of one step. It is empty if the weights
// are broadcast.
struct Offer {
  SharedHandle handle{};
  WeightSource source{};
};

struct CreateProcessGroupJob {
  static constexpr auto kName = "create process group";
};
struct ProcessGroupCreated {
  std::string process_group;
};

// Has every rank of a sharded learner gather the weights, one unit at a time, for rank 0 to send.
struct GatherJob {
  static constexpr auto kName = "gather weights";
  GroupRank group_rank;
  std::stop_token stop{};
};
struct Gathered {};

// Broadcasts the learner's own weights, so no update may run until the job has ended.
struct SendJob {
  static constexpr auto kName = "send weights";
  GroupRank group_rank;
  std::stop_token stop;
  std::optional<GatherJob> gather{};  // This is set if the weights are sharded.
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

// A complete set of weights. They are in the memory that the server computes from, unless it
// updates in place. Then fetched weights are still on the host, and broadcast ones need no `bytes`.
struct StagedWeights {
  static constexpr auto kName = "swap weights";
  PolicyVersion version;
  Frame bytes;
};
struct Staged {
  // Empty if the weights were withdrawn, or if the process group failed.
  std::optional<StagedWeights> weights;
  std::string error{};  // Set if the process group failed.
};

using SubscriberJob = std::variant<FetchJob, ReceiveJob>;

}  // namespace sluice
