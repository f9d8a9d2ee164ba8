#include "tests/sim/agent_host.h"

#include "actors/supervisor/node_agent.h"

// Runs the real NodeAgent as a simulated process.
namespace sluice::sim {
namespace {

class AgentHost final : public Parent {
 public:
  AgentHost(Stage& stage, LauncherHost& head, const Join& join, const ActorId& self)
      : Parent(stage, join.relay),
        head_(head),
        agent_(*this, stage.scenario.config.deadlines.heartbeat),
        driver_(agent_, {self, {}}, std::nullopt) {}

  // Each launch has its own relays, so a later launch's orders never reach this agent.
  void receive(Envelope<Message> envelope) override {
    if (head_.alive) driver_.receive(std::move(envelope), now);
  }
  void tick() override { driver_.tick(now); }
  std::vector<Delivery> end_turn() override {
    if (!agent_.disconnect_reason()) return driver_.take();
    alive = false;
    if (agent_.disconnect_reason() != NodeAgent::DisconnectReason::kDismissed) {
      ++stage_.counters["agents cut off"];
    } else {
      stage_.world.after({}, head_, [this] { head_.left(id); });
    }
    return {};
  }

  void child_died(const ActorId& actor) override {
    agent_.died(actor, {actor.name + " died"}, driver_.outbox());
  }
  void signal() override { agent_.leave(); }
  void route(const Routes& /*routes*/) override {}

 private:
  LauncherHost& head_;
  NodeAgent agent_;
  Driver<Message, NodeAgent> driver_;
};

}  // namespace

Parent& add_agent(Stage& stage, LauncherHost& launcher, const Join& join, const ActorId& id) {
  Process& agent =
      stage.world.add(std::make_unique<AgentHost>(stage, launcher, join, id), id, 0, {});
  agent.launcher = launcher.pid;
  agent.host = join.name;
  return dynamic_cast<Parent&>(agent);
}

}  // namespace sluice::sim
