#include "tests/sim/hosts.h"

#include "actors/manager/manager.h"
#include "actors/rollout/rollout.h"
#include "tests/sim/host.h"

// Implements the simulated manager and rollout processes, and picks the host for each role.
namespace sluice::sim {
namespace {

struct ManagerHost final : Host<Manager> {
  using Host::Host;
  std::vector<Delivery> end_turn() override {
    require(actor.ledger().in_flight() <= stage.scenario.most_in_flight,
            "no more are in flight than may be");
    return driver.take();
  }
};

}  // namespace

std::unique_ptr<Process> make_host(Stage& stage, const Origin& origin, int worker_pid) {
  const Config& config = stage.scenario.config;
  const std::string& name = origin.sender.name;
  if (name == kManager) {
    return std::make_unique<ManagerHost>(stage, Manager(config, stage.scenario.inputs), origin);
  }
  if (role_of(name) == Role::kLearner) return make_learner_host(stage, origin);
  if (role_of(name) == Role::kGeneration) return make_server_host(stage, origin);
  if (role_of(name) == Role::kWorker) return make_worker_host(stage);
  return std::make_unique<Host<Rollout>>(stage, Rollout(config, {}, worker_of(name), worker_pid),
                                         origin);
}

void tell_of_dead_worker(Process& rollout, const ExitInfo& death) {
  auto& host = dynamic_cast<Host<Rollout>&>(rollout);
  host.actor.worker_died(death, host.driver.outbox());
}

}  // namespace sluice::sim
