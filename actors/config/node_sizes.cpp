#include "actors/config/node_sizes.h"

#include <algorithm>
#include <cmath>

#include "actors/config/demands.h"
#include "actors/config/memory_needs.h"
#include "model/spec/layout.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

constexpr double kGiB = 0x1p30;
// A model up to this size is too small to need a GPU.
constexpr double kMaxParametersForCpus = 1e7;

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

std::int64_t most_cache_on_a_node(const Config& config, const ModelSpec& model,
                                  const Placement& placement) {
  if (!nodes_are_ours_to_size(config.cluster) || config.generation_needs.memory ||
      demands_of(config, placement).at(Role::kGeneration).needs_gpu()) {
    return kMaxCacheTokens;
  }
  return CacheSizes(config, model, 0).tokens_within(8 * kGiB);
}

std::map<Role, Resources> size_nodes(const Config& config, const ModelSpec& model,
                                     const Inputs& inputs) {
  if (!nodes_are_ours_to_size(config.cluster)) return {};
  const Demands demands = demands_of(config, inputs.placement);
  const bool is_large = static_cast<double>(Layout(model).size) > kMaxParametersForCpus;
  if (is_large) check_is_told_of_gpus(config, demands);
  if (config.cluster.launcher != Launcher::kSlurm) return {};

  const MemoryNeeds needs(config, model, inputs.longest_prompt);
  const auto size = [&](Role role, double anywhere, double without_gpu) {
    const double bytes = anywhere + (demands.at(role).needs_gpu() ? 4 * kGiB : kGiB + without_gpu);
    return Resources({{kCpus, is_large ? 4 : 1}, {kMemory, std::ceil(bytes / kGiB) * kGiB}});
  };
  // A checkpoint that is being written and the backup within a step each copy the optimizer state.
  const double copies = (config.optimizer.updates_per_step() > 1 ? 24 : 12) * needs.parameters();
  const double in_transit = 3 * needs.weights();
  const double activations = needs.activations(config.learner.recompute.value_or(true), false);
  const double serving = needs.served_weights() + needs.server_step(inputs.cache_tokens, false) +
                         needs.cache().bytes(inputs.cache_tokens);
  return {
      {Role::kLearner,
       size(Role::kLearner, copies + in_transit, needs.learner_state() + (2 * activations))},
      {Role::kGeneration, size(Role::kGeneration, in_transit, config.engines() > 0 ? serving : 0)}};
}

}  // namespace sluice
