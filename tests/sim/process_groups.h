#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "learner/jobs.h"
#include "runtime/network/communicator.h"
#include "tests/sim/oracle.h"
#include "tests/sim/world.h"

namespace sluice::sim {

// One collective operation, and what its members bring to it.
struct Meeting {
  std::string purpose;
  std::map<int, const Process*> members;  // By rank.
  std::set<int> finished;
  bool deserted = false;  // By a member that aborted.

  std::optional<WeightsId> weights;
  std::vector<Group> groups;
  std::optional<Updated> update;  // As the first rank to finish found it.
  WeightsId updated = 0;
};

// Teams as NCCL has them: members are paired by the order of their calls, a dead one causes nothing
// but silence, and one may finish an operation that another never does. A broadcast that a member
// has deserted may seem to succeed.
class ProcessGroups {
 public:
  using Done = std::function<void(Meeting*)>;  // With null if the team broke.

  ProcessGroups(World& world, Rng& rng, const Scenario& scenario)
      : world_(world), rng_(rng), scenario_(scenario) {}

  std::string found() { return std::to_string(++founded_); }

  // `done` is called in a later turn of `process`.
  Meeting& take_part(Process& process, const GroupRank& group_rank, const std::string& purpose,
                     const CollectiveTimeout& timeout, Done done);

 private:
  struct Place {
    int pid = 0;
    std::size_t calls = 0;
    bool left = false;
  };
  struct ProcessGroup {
    std::map<int, Place> places;
    std::map<std::size_t, Meeting> meetings;
  };
  struct Call {
    Process& process;
    GroupRank group_rank;
    Place& place;
    Meeting& meeting;
    std::stop_token stop;
    Instant deadline;
    Done done;
  };

  void wait(const std::shared_ptr<Call>& call);

  World& world_;
  Rng& rng_;
  const Scenario& scenario_;
  int founded_ = 0;
  std::map<std::string, ProcessGroup> process_groups_;
};

}  // namespace sluice::sim
