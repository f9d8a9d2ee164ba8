#pragma once

#include <map>
#include <memory>
#include <string>

#include "runtime/network/calls.h"
#include "runtime/network/communicator.h"

// Collectives over ZeroMQ, for a process group whose buffers are in host memory, on one machine or
// several.
namespace sluice {

// The service through which the ranks of one process group learn each other's addresses. Rank 0
// keeps the rendezvous for as long as the group exists.
class Rendezvous {
 public:
  explicit Rendezvous(const Access& access);
  [[nodiscard]] const std::string& process_group() const { return process_group_; }

 private:
  struct Pair {
    std::string address;  // The address of the rank that listens.
    std::string caller;   // The caller id of the rank that connects.
  };

  std::map<std::string, Pair> pairs_;
  Service service_;
  std::string process_group_;
};

std::unique_ptr<Communicator> join_zmq_group(const GroupRank& group_rank,
                                             const CollectiveTimeout& timeout,
                                             const Access& access);

}  // namespace sluice
