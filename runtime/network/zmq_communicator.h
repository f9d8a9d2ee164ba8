#pragma once

#include <map>
#include <memory>
#include <string>

#include "runtime/network/calls.h"
#include "runtime/network/communicator.h"

// A team for memory of the host, on one machine or several.
namespace sluice {

// Where the members of one team learn each other's addresses. Rank 0 keeps it while the team lasts.
class Rendezvous {
 public:
  explicit Rendezvous(const Access& access);
  [[nodiscard]] const std::string& process_group() const { return process_group_; }

 private:
  struct Pair {
    std::string address;  // Of the member that listens.
    std::string caller;   // The other.
  };

  std::map<std::string, Pair> pairs_;
  Service service_;
  std::string process_group_;
};

std::unique_ptr<Communicator> join_zmq_group(const GroupRank& group_rank,
                                             const CollectiveTimeout& timeout,
                                             const Access& access);

}  // namespace sluice
