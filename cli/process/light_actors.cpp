// Implements `sluice actor`, which runs the actors that do not load LibTorch.

#include "cli/process/light_actors.h"

#include <csignal>
#include <nlohmann/json.hpp>

#include "actors/config/rollout_memory.h"
#include "actors/manager/manager.h"
#include "actors/rollout/builtin_worker.h"
#include "actors/rollout/control_rollout.h"
#include "actors/rollout/rollout.h"
#include "cli/process/actor_host.h"
#include "cli/process/control_task.h"
#include "cli/process/installation.h"
#include "cli/process/sglang_actor.h"
#include "generation/control/env_runner.h"
#include "runtime/os/signals.h"

namespace sluice {
namespace {

Command command_of_worker(const ActorHost& host, const std::string& worker) {
  const Assignment assignment{{worker, host.origin.sender.start}, host.origin.recovery};
  if (host.config.task.builtin != BuiltinTask::kNone) return actor_command(host.folder, assignment);
  const Directory directory = host.folder.directory();
  return python_worker(
      "serve", host.config,
      {{"name", worker},
       {"start", assignment.actor.start},
       {"address", directory.address_of(worker)},
       {"rollout_address", directory.address_of(host.name)},
       {"base", host.folder.base()},
       {"inputs", host.folder.inputs()},
       {"started", host.inputs.started},
       {"memory_bytes", RolloutMemory(host.inputs).bytes_for_each_actor(host.config)}});
}

[[noreturn]] void run_control_rollout(const ActorHost& host) {
  const Config& config = host.config;
  EnvRunner env_runner({network_of(config, host.inputs), config.control,
                        [&](int count) { return make_environments(config, host.inputs, count); },
                        config.eval.max_steps, config.seed, index_of(host.name),
                        host.origin.recovery, host.route()});
  ControlRollout rollout;
  host.run(rollout, kSupervisor, [&](auto& loop) { loop.compute_with(env_runner); });
}

[[noreturn]] void run_rollout(const ActorHost& host) {
  if (host.config.task.kind() == TaskKind::kControl) run_control_rollout(host);
  const Signals signals({SIGCHLD});
  const std::string name = worker_of(host.name);
  host.folder.directory().assign(name);
  ActorProcess worker(name, command_of_worker(host, name), host.folder);
  Rollout rollout(host.config, host.inputs.end_tokens, name, worker.pid(),
                  host.inputs.max_prompt_tokens, host.inputs.prompt_limit(/*held_out=*/true));
  host.run(rollout, kSupervisor, [&](auto& loop) {
    loop.watch(signals.descriptor(), [&](Instant /*now*/, Outbox& out) {
      if (!signals.next()) return;
      if (const auto death = worker.death()) rollout.worker_died(*death, out);
    });
  });
}

}  // namespace

void run_light_actor(const std::vector<std::string>& arguments) {
  try {
    const ActorHost host(arguments);
    const std::string& name = host.name;
    const auto nothing = [](auto& /*loop*/) {};
    // None of these calls returns, so only the manager gets past them.
    if (role_of(name) == Role::kRollout) run_rollout(host);
    if (role_of(name) == Role::kGeneration) run_remote_generation(host);
    if (role_of(name) == Role::kWorker) {
      BuiltinWorker worker;
      host.run(worker, rollout_of(name), nothing);
    }
    Manager manager(host.config, host.inputs);
    host.run(manager, kSupervisor, nothing);
  } catch (const std::exception& error) {
    exit_with(error);
  }
}

}  // namespace sluice
