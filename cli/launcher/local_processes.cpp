// Starts and watches the actor processes of one host, for the launcher or for an agent.

#include "cli/launcher/local_processes.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "actors/protocol/names.h"
#include "cli/launcher/host_facts.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

// Returns the command that runs an actor on this host, with its GPU and its number of threads.
Command command_for(Assignment assignment, const Config& config, const Capacity& host,
                    const TrialFolder& folder) {
  // A host may declare more GPUs than it really has. An actor that is assigned such a GPU uses the
  // CPU.
  const Role role = role_of(assignment.actor.name);
  const int gpus = role == Role::kGeneration ? config.serving.ranks() : 1;
  if (assignment.gpu > std::ssize(host.gpu_bytes) - gpus) assignment.gpu.reset();
  const bool has_tensors =
      role == Role::kLearner || (role == Role::kGeneration && !config.backend().is_remote);
  Command command = actor_command(folder, assignment, has_tensors);
  if (role == Role::kRollout && assignment.gpu) {
    command.variables["CUDA_VISIBLE_DEVICES"] = visible_devices({*assignment.gpu});
  }
  if (!has_tensors) return command;
  const ResourceOptions& needs =
      role == Role::kLearner ? config.learner_needs : config.generation_needs;
  // A control task's matmuls are too small to split across threads.
  const double default_threads =
      config.task.traits().trains_language_model ? host.amounts[kCpus] : 1;
  const double threads =
      std::clamp<double>(std::ceil(needs.cpus.value_or(default_threads)), 1, cpu_count());
  if (threads < schedulable_cpus())
    command.defaults["OMP_NUM_THREADS"] = fmt::format("{}", threads);
  return command;
}

}  // namespace

// A standby is an engine process that starts early, so that it loads LibTorch while Python checks
// the task. It waits until start() sends it an actor's arguments.
Standbys start_standbys(const Config& config, const TrialFolder& folder) {
  Standbys standbys;
  // Without a Python check there is no time to gain, and in an open cluster the actors may be
  // placed on other hosts.
  if (!config.task.traits().has_python_worker || config.cluster.is_open()) return standbys;
  const auto start = [&](const std::string& name) {
    const Capacity host = capacity_here(config.cluster.head, {});
    Command command = command_for({{name}, {}}, config, host, folder);
    // kWord is the subcommand that makes the engine wait as a standby. The folder and the name are
    // there for `ps` to show.
    command.arguments = {engine_program(), Standby::kWord, folder.root(), name};
    standbys.emplace(name, command);
  };
  start(kLearner);
  if (config.engines() > 0) start(generation_name(0));
  return standbys;
}

LocalProcesses::LocalProcesses(Config config, HostFacts host, TrialFolder folder, Standbys standbys)
    : config_(std::move(config)),
      host_(std::move(host)),
      folder_(std::move(folder)),
      relay_(host_.access, folder_.directory()),
      standbys_(std::move(standbys)) {}

int LocalProcesses::start(const Assignment& assignment) {
  const std::string& name = assignment.actor.name;
  std::optional<Standby> standby;
  if (const auto found = standbys_.extract(name)) standby = std::move(found.mapped());
  const Command command = command_for(assignment, config_, host_.capacity, folder_);
  ActorProcess process(name, command, folder_, std::move(standby));
  const pid_t pid = process.pid();
  running_.emplace(name, Running{assignment.actor, std::move(process)});
  spdlog::info("started {} as process {}", name, pid);
  return pid;
}

std::vector<std::pair<ActorId, ExitInfo>> LocalProcesses::deaths() {
  std::vector<std::pair<ActorId, ExitInfo>> deaths;
  for (auto& [name, running] : running_) {
    if (const auto death = running.process.death()) deaths.emplace_back(running.id, *death);
  }
  OrphanReaper::collect();
  return deaths;
}

}  // namespace sluice
