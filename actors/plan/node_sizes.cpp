#include "actors/plan/node_sizes.h"

#include <algorithm>
#include <cmath>

#include "actors/config/demands.h"
#include "actors/plan/learner_memory.h"
#include "actors/plan/server_memory.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

constexpr double kGiB = 0x1p30;

bool nodes_are_ours_to_size(const ClusterOptions& cluster) {
  return cluster.launcher != Launcher::kLocal && cluster.node_types.empty();
}

void check_is_told_of_gpus(const Config& config, const Demands& demands) {
  const bool learner_is_open =
      !config.learner_needs.gpus && !demands.at(Role::kLearner).needs_gpu();
  const bool server_is_open = config.engines() > 0 && !config.generation_needs.gpus &&
                              !demands.at(Role::kGeneration).needs_gpu();
  if (!learner_is_open && !server_is_open) return;
  throw UserError(
      "cluster.launcher: this machine has no GPU, and cannot tell whether the nodes have. Set "
      "learner.gpus=1{} to ask for GPUs, or 0 to train on CPUs",
      config.engines() > 0 ? " and generation.gpus=1" : "");
}

}  // namespace

int most_cache_on_a_node(const Config& config, const Workload& workload,
                         const Placement& placement) {
  if (!nodes_are_ours_to_size(config.cluster) || config.generation_needs.memory ||
      demands_of(config, placement).at(Role::kGeneration).needs_gpu()) {
    return kMaxCacheTokens;
  }
  return CacheSizes(config, workload.model, 0).tokens_within(8 * kGiB);
}

std::map<Role, Resources> size_nodes(const Config& config, const Workload& workload,
                                     const Inputs& inputs) {
  if (!nodes_are_ours_to_size(config.cluster)) return {};
  const Demands demands = demands_of(config, inputs.placement);
  const bool is_large = workload.is_large();
  if (is_large) check_is_told_of_gpus(config, demands);
  if (config.cluster.launcher != Launcher::kSlurm) return {};

  const auto size = [&](Role role, double anywhere, double without_gpu) {
    const double bytes = anywhere + (demands.at(role).needs_gpu() ? 4 * kGiB : kGiB + without_gpu);
    return Resources({{kCpus, is_large ? 4 : 1}, {kMemory, std::ceil(bytes / kGiB) * kGiB}});
  };
  Config frugal = config;
  frugal.learner.recompute = config.learner.recompute.value_or(true);
  const LearnerMemory learner(frugal, workload, /*on_gpu=*/false);
  const ServerMemory server(config, workload, /*on_gpu=*/false);
  // The optimizer's state is on the host if it is offloaded, or else while a checkpoint is written.
  const double parameters = workload.parameters(config.model.lora_config());
  const double copies = (12 * parameters / config.learner.ranks()) + learner.backup();
  const double in_transit = 3 * parameters * config.model.value_bytes();
  const double serving = config.serving.ranks() * server.peak(inputs.cache_tokens);
  return {
      {Role::kLearner,
       size(Role::kLearner, copies + in_transit, learner.state() + (2 * learner.step()))},
      {Role::kGeneration, size(Role::kGeneration, in_transit, config.engines() > 0 ? serving : 0)}};
}

}  // namespace sluice
