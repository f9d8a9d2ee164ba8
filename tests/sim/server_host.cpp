#include <deque>

#include "actors/generation/generation.h"
#include "tests/sim/host.h"

// Runs the real generation server in the simulator, with an engine whose every sampled token is the
// id of its current weights.
namespace sluice::sim {
namespace {

using namespace std::chrono_literals;

struct ServerHost final : Host<Generation> {
  using Host::Host;
  std::vector<Delivery> end_turn() override { return start_jobs(*this); }

  [[nodiscard]] bool reads(const StepPlan& plan, Row kind) const {
    for (std::size_t i = 0; i < plan.batch.tokens.size(); ++i) {
      if (plan.batch.positions[i] == 0 && stage.scenario.rows[plan.batch.tokens[i]] == kind)
        return true;
    }
    return false;
  }
  Duration time_for(const StagedWeights& /*job*/) { return stage.rng.up_to(5ms); }
  // A step begins with its job, and may end with the next job.
  Duration time_for(const StepJob& job) {
    for (const StepPlan& plan : job.plans) {
      steps.emplace_back(plan, served());
      if (!plan.previous_draws.empty()) ++stage.counters["steps planned ahead"];
    }
    return reads(steps.at(0).first, Row::kHangsServer) ? 1000h : stage.rng.up_to(100ms);
  }
  Duration time_for(const SuspendJob& /*job*/) { return stage.rng.up_to(50ms); }
  Duration time_for(const ReceiveJob& /*job*/) {
    if (serving.updates_in_place()) weights = kMixedWeights;
    return time_for_transfer(300ms);
  }
  Duration time_for(const auto& /*job*/) { return time_for_transfer(300ms); }

  Staged run(const FetchJob& job) {
    const PublishedWeights& published = job.weights;
    const SharedHandle& handle = published.handle;
    if (!stage.world.with_pid(handle.pid).alive ||
        stage.publications[handle.pid].inode != handle.inode) {
      return {};
    }
    return {StagedWeights{published.version, bytes_of(handle.descriptor)}};
  }
  // A broadcast delivers whatever the learner's memory holds when the broadcast ends.
  void run(const ReceiveJob& job, auto finish) {
    const auto deliver = [this, job, finish](WeightsId received) {
      if (serving.updates_in_place()) weights = received;
      finish(Staged{
          StagedWeights{job.version, serving.updates_in_place() ? Frame() : bytes_of(received)}});
    };
    if (uses_ipc) {
      learner = std::stoi(job.group_rank.process_group);
      return deliver(stage.own_weights[learner]);
    }
    const auto done = [this, finish, deliver](Collective* collective) {
      ++stage.counters[collective != nullptr ? "broadcasts received" : "broadcasts cut short"];
      if (collective == nullptr && serving.updates_in_place())
        ++stage.counters["weights left half overwritten"];
      if (collective == nullptr) return finish(Staged{std::nullopt, "it broke"});
      if (collective->deserted) ++stage.counters["broadcasts of garbage"];
      deliver(collective->deserted ? kMixedWeights : stage.own_weights[collective->sender]);
    };
    stage.process_groups.join_collective(*this, job.group_rank, "broadcast", {job.stop, deadline},
                                         done);
  }

  WeightsSwapped run(const StagedWeights& staged) {
    steps.clear();
    if (staged.bytes.size() > 0) weights = id_in(staged.bytes);
    stage.caches.insert(pid);
    return {staged.version};
  }

  MemoryFreed run(SuspendJob /*job*/) {
    steps.clear();
    stage.caches.erase(pid);
    return {};
  }

  [[nodiscard]] WeightsId served() const {
    return serving.takes_turns() ? stage.own_weights[learner] : weights;
  }

  TokensSampled run(const StepJob& /*job*/) {
    const auto [plan, at_its_start] = std::move(steps.at(0));
    steps.pop_front();
    if (reads(plan, Row::kKillsServer)) throw Crash();
    return {std::vector(plan.sample_requests.size(),
                        SampledToken{served() == at_its_start ? at_its_start : kMixedWeights, -1}),
            std::vector<ExpertId>(plan.batch.size() * routing_width)};
  }

  Duration deadline = stage.scenario.config.deadlines.broadcast;
  // A later launch may change the config while this process lives.
  int routing_width = stage.scenario.config.scheduler.model.routing_width;
  ServingOptions serving = stage.scenario.config.serving;
  bool uses_ipc = stage.scenario.config.transport == Transport::kCudaIpc;
  WeightsId weights = 0;
  std::deque<std::pair<StepPlan, WeightsId>>
      steps;        // Each comes with the weights that it began on.
  int learner = 0;  // The pid of the learner whose memory this server has opened.
};

}  // namespace

std::unique_ptr<Process> make_server_host(Stage& stage, const Origin& origin) {
  const Config& config = stage.scenario.config;
  return std::make_unique<ServerHost>(
      stage,
      Generation(config.scheduler, {1 << 20, 100},
                 {config.transport, config.serving.updates_in_place(), origin.sender.start},
                 {.interrupt = config.serving.interrupt, .plans_ahead = stage.rng.chance(0.5)}),
      origin);
}

void swallow_request(Process& server, RequestId request) {
  auto& host = dynamic_cast<ServerHost&>(server);
  host.actor.on({}, Cancel{request}, host.now, host.driver.outbox());
}

}  // namespace sluice::sim
