#include "tests/sim/hosts.h"

#include "actors/manager/manager.h"
#include "actors/rollout/rollout.h"
#include "tests/sim/host.h"

// Implements the simulated manager, rollout and worker processes, and picks the host for each role.
namespace sluice::sim {
namespace {

using namespace std::chrono_literals;

struct ManagerHost final : Host<Manager> {
  using Host::Host;
  std::vector<Delivery> end_turn() override {
    require(actor.ledger().in_flight() <= stage.scenario.most_in_flight,
            "no more are in flight than may be");
    return driver.take();
  }
};

// Like the Python worker, this worker stamps each answer with the recovery number of the request.
struct WorkerHost final : Process {
  explicit WorkerHost(Stage& shared) : stage(shared) {}

  void receive(Envelope<Message> envelope) override {
    const Recovery recovery = envelope.origin.recovery;
    if (const auto* fetch = std::get_if<FetchPrompt>(&envelope.message)) {
      return send(recovery, Prompt{fetch->lease, Array<Token>({static_cast<Token>(fetch->row)})});
    }
    const auto& score = std::get<Score>(envelope.message);
    const Row kind = stage.scenario.rows[score.row];
    if (kind == Row::kKillsWorker) throw Crash();
    Scored scored{score.lease, {0, 1}, "", kind == Row::kFiltered ? "by its row" : "", {}, {}};
    if (kind == Row::kUnscorable) scored = {score.lease, Rewards(2), "by its row", "", {}, {}};
    stage.world.after(stage.rng.up_to(kind == Row::kSlow ? 7s : 200ms), *this,
                      [this, recovery, scored] { send(recovery, scored); });
  }
  void tick() override { send({}, Heartbeat{}); }
  std::vector<Delivery> end_turn() override { return std::exchange(deliveries, {}); }
  void send(Recovery recovery, Message message) {
    deliveries.push_back({rollout_of(id.name), {{id, recovery}, std::move(message)}});
  }

  Stage& stage;
  std::vector<Delivery> deliveries;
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
  if (role_of(name) == Role::kWorker) return std::make_unique<WorkerHost>(stage);
  return std::make_unique<Host<Rollout>>(stage, Rollout(config, {}, worker_of(name), worker_pid),
                                         origin);
}

void tell_of_dead_worker(Process& rollout, const ExitInfo& death) {
  auto& host = dynamic_cast<Host<Rollout>&>(rollout);
  host.actor.worker_died(death, host.driver.outbox());
}

}  // namespace sluice::sim
