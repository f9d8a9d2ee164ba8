#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/names.h"
#include "tests/sim/hosts.h"

namespace sluice::sim {

// A real actor in the real driver. One that computes is also its engine: for each job it has
// `time_for(job)`, and either `run(job)` or, if it waits for a team, `run(job, finish)`.
template <class Actor>
struct Host : Process {
  Host(Stage& shared, Actor hosted, const Origin& origin)
      : stage(shared), actor(std::move(hosted)), driver(actor, origin, kSupervisor) {}

  void receive(Envelope<Message> envelope) override { driver.receive(std::move(envelope), now); }
  void tick() override { driver.tick(now); }
  std::vector<Delivery> end_turn() override { return driver.take(); }

  Duration time_for_transfer(Duration most) {
    if (!stage.rng.chance(stage.scenario.fault_rates.failed_collectives))
      return stage.rng.up_to(most);
    return std::chrono::hours(1000);
  }

  template <class Engine>
  std::vector<Delivery> start_jobs(Engine& engine) {
    start_job<Lane::kCompute>(engine);
    start_job<Lane::kBackground>(engine);
    start_job<Lane::kTransfer>(engine);
    return driver.take();
  }

  // A job does its work at its end, so that the other lanes get in before it.
  template <Lane kLane, class Engine>
  void start_job(Engine& engine) {
    driver.template start_job<kLane>(now, [&](const auto& job) {
      stage.world.after(engine.time_for(job), *this, [this, &engine, job] {
        const auto finish = [this](const auto& result) { driver.finish_job(kLane, result, now); };
        if constexpr (requires { engine.run(job); }) {
          finish(engine.run(job));
        } else {
          engine.run(job, finish);
        }
      });
    });
  }

  Stage& stage;
  Actor actor;
  Driver<Message, Actor> driver;
};

std::unique_ptr<Process> make_learner_host(Stage& stage, const Origin& origin);
std::unique_ptr<Process> make_server_host(Stage& stage, const Origin& origin);

}  // namespace sluice::sim
