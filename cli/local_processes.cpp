#include "cli/local_processes.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "actors/names.h"
#include "runtime/machine.h"

namespace sluice {

LocalProcesses::LocalProcesses(Config config, HostFacts host, TrialFolder folder)
    : config_(std::move(config)),
      host_(std::move(host)),
      folder_(std::move(folder)),
      relay_(host_.access, folder_.directory()) {}

int LocalProcesses::start(const Assignment& assignment) {
  const std::string& name = assignment.actor.name;
  const pid_t pid = running_.try_emplace(name, assignment.actor, command_for(assignment), folder_)
                        .first->second.process.pid();
  spdlog::info("started {} as process {}", name, pid);
  return pid;
}

Command LocalProcesses::command_for(Assignment assignment) const {
  if (assignment.gpu >= std::ssize(host_.capacity.gpu_bytes)) assignment.gpu.reset();
  const std::string_view role = role_of(assignment.actor.name);
  const bool has_tensors = role == "learner" || (role == "generation" && config_.sglang.empty());
  Command command = actor_command(folder_, assignment, has_tensors);
  if (role == "rollout" && assignment.gpu) {
    command.variables["CUDA_VISIBLE_DEVICES"] = visible_devices({*assignment.gpu});
  }
  if (!has_tensors) return command;
  const ResourceOptions& needs =
      role == "learner" ? config_.learner_needs : config_.generation_needs;
  // A control task's products are too small to share out.
  const double usual = config_.task.is_control() ? 1 : host_.capacity.amounts[kCpus];
  const double threads = std::max(1.0, std::ceil(needs.cpus.value_or(usual)));
  if (threads < cpu_count()) command.defaults["OMP_NUM_THREADS"] = fmt::format("{}", threads);
  return command;
}

std::vector<std::pair<ActorId, Death>> LocalProcesses::deaths() {
  std::vector<std::pair<ActorId, Death>> deaths;
  for (auto& [name, running] : running_) {
    if (const auto death = running.process.death()) deaths.emplace_back(running.id, *death);
  }
  OrphanReaper::collect();
  return deaths;
}

}  // namespace sluice
