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

// One simulated collective operation, and the data that its members contribute.
struct Collective {
  std::string purpose;
  std::map<int, const Process*> members;  // The keys are ranks.
  std::set<int> finished;
  bool deserted = false;  // Whether a member has aborted the operation.

  std::optional<WeightsId> weights;
  int sender = 0;  // The pid of the learner whose own weights a broadcast reads.
  std::vector<Group> groups;
  // The result of the update, which the first rank to finish decides.
  std::optional<Updated> update;
  WeightsId updated = 0;
};

// Simulates process groups as NCCL implements them. Collectives are matched by the order of each
// member's calls, a dead member causes only silence, and one member may finish an operation that
// another never finishes. A broadcast that a member has aborted may seem to succeed.
class ProcessGroups {
 public:
  using Done =
      std::function<void(Collective*)>;  // The argument is null if the process group broke.

  ProcessGroups(World& world, Rng& rng, const Scenario& scenario)
      : world_(world), rng_(rng), scenario_(scenario) {}

  // Returns the name of a new process group.
  std::string found() { return std::to_string(++founded_); }

  // Joins the process group's next collective. `done` is called in a later turn of `process`.
  Collective& join_collective(Process& process, const GroupRank& group_rank,
                              const std::string& purpose, const CollectiveTimeout& timeout,
                              Done done);

 private:
  struct Place {
    int pid = 0;
    std::size_t calls = 0;
    bool left = false;
  };
  struct ProcessGroup {
    std::map<int, Place> places;
    std::map<std::size_t, Collective> meetings;
  };
  struct Call {
    Process& process;
    GroupRank group_rank;
    Place& place;
    Collective& collective;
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
