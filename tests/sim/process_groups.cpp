#include "tests/sim/process_groups.h"

#include <algorithm>

namespace sluice::sim {
namespace {

using namespace std::chrono_literals;

bool can_go_on(const Collective& collective, int size) {
  const auto does_its_part = [&](const auto& member) {
    const auto& [rank, process] = member;
    return collective.finished.contains(rank) || (process->alive && !process->frozen);
  };
  return std::ssize(collective.members) == size && !collective.deserted &&
         std::ranges::all_of(collective.members, does_its_part);
}

}  // namespace

Collective& ProcessGroups::join_collective(Process& process, const GroupRank& group_rank,
                                           const std::string& purpose,
                                           const CollectiveTimeout& timeout, Done done) {
  // A dead server's replacement may get the dead server's invitation. If that rank is taken, the
  // replacement waits in vain.
  const auto taken = process_groups_[group_rank.process_group].places.find(group_rank.rank);
  const bool stranger = taken != process_groups_[group_rank.process_group].places.end() &&
                        taken->second.pid != process.pid;
  ProcessGroup& process_group = process_groups_[stranger ? found() : group_rank.process_group];
  Place& place =
      process_group.places.try_emplace(group_rank.rank, Place{process.pid}).first->second;
  Collective& collective = process_group.meetings[place.calls++];
  if (collective.members.empty()) collective.purpose = purpose;
  require(!place.left, "nobody goes back to a process group that broke");
  require(collective.purpose == purpose,
          "a process group's members do the same things in the same order");
  collective.members[group_rank.rank] = &process;
  wait(std::make_shared<Call>(Call{process, group_rank, place, collective, timeout.stop,
                                   process.now + timeout.deadline, std::move(done)}));
  return collective;
}

void ProcessGroups::wait(const std::shared_ptr<Call>& call) {
  world_.after(rng_.up_to(60ms), call->process, [this, call] {
    Collective& collective = call->collective;
    const bool unlucky = rng_.chance(scenario_.fault_rates.failed_collectives);
    const bool deceived =
        collective.deserted && collective.purpose == "broadcast" && rng_.chance(0.3);
    if (deceived ||
        (!unlucky && can_go_on(collective, call->group_rank.size) && rng_.chance(0.7))) {
      collective.finished.insert(call->group_rank.rank);
      return call->done(&collective);
    }
    if (!unlucky && !call->stop.stop_requested() && call->process.now < call->deadline) {
      return wait(call);
    }
    collective.deserted = call->place.left = true;
    call->done(nullptr);
  });
}

}  // namespace sluice::sim
