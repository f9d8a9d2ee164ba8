#pragma once

#include <map>
#include <memory>
#include <string>

#include "runtime/network/communicator.h"
#include "runtime/network/calls.h"

// A team for memory of the host, on one machine or several.
namespace sluice {

// Where the members of one team learn each other's addresses. Rank 0 keeps it while the team lasts.
class Lobby {
 public:
  explicit Lobby(const Access& access);
  [[nodiscard]] const std::string& team() const { return team_; }

 private:
  struct Pair {
    std::string address;  // Of the member that listens.
    std::string caller;   // The other.
  };

  std::map<std::string, Pair> pairs_;
  Service service_;
  std::string team_;
};

std::unique_ptr<Communicator> join_zmq_team(const Seat& seat, const Patience& patience,
                                            const Access& access);

}  // namespace sluice
