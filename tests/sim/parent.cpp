#include "tests/sim/parent.h"

#include "actors/protocol/names.h"

namespace sluice::sim {

int Parent::start(const Assignment& assignment) {
  const std::string& name = assignment.actor.name;
  const auto add = [&](const ActorId& child, int parent_pid) {
    Process& process =
        stage_.world.add(make_host(stage_, {child, assignment.recovery}, 1), child, parent_pid,
                         stage_.rng.up_to(std::chrono::milliseconds(700)));
    return children_.emplace(name, &process)->second->pid;
  };
  const int child = add(assignment.actor, pid);
  if (role_of(name) == Role::kRollout) add({worker_of(name), assignment.actor.start}, child);
  return child;
}

void Parent::dismiss(const std::string& actor) {
  while (const auto child = children_.extract(actor)) child.mapped()->alive = false;
}

}  // namespace sluice::sim
