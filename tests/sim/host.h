#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/names.h"
#include "tests/sim/hosts.h"

namespace sluice::sim {

// A simulated process that runs a real actor in the real driver. A host whose actor has jobs also
// acts as the engine that runs them. For each kind of job it defines `time_for(job)`, and either
// `run(job)` or, if the job waits for a process group, `run(job, finish)`.
template <class Actor>
struct Host : Process {
  Host(Stage& shared, Actor hosted, const Origin& origin)
      : stage(shared), actor(std::move(hosted)), driver(actor, origin, kSupervisor) {}

  void receive(Envelope<Message> envelope) override { driver.receive(std::move(envelope), now); }
  void tick() override { driver.tick(now); }
  std::vector<Delivery> end_turn() override { return driver.take(); }

  // Returns a random duration. At the rate of failed collectives, the transfer hangs instead.
  Duration time_for_transfer(Duration most) {
    if (!stage.rng.chance(stage.scenario.fault_rates.failed_collectives))
      return stage.rng.up_to(most);
    return std::chrono::hours(1000);
  }

  template <class Engine>
  std::vector<Delivery> start_jobs(Engine& engine) {
    start_job<JobThread::kCompute>(engine);
    start_job<JobThread::kBackground>(engine);
    start_job<JobThread::kTransfer>(engine);
    return driver.take();
  }

  // A job takes effect at the end of its duration, so that the jobs of the other lanes (the actor's
  // other job threads) can get in before it.
  template <JobThread kLane, class Engine>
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
std::unique_ptr<Process> make_worker_host(Stage& stage);
std::unique_ptr<Process> make_server_host(Stage& stage, const Origin& origin);

}  // namespace sluice::sim
