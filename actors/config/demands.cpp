#include "actors/config/demands.h"

#include <fmt/format.h>

#include <algorithm>

#include "actors/config/placement.h"
#include "actors/protocol/names.h"

namespace sluice {

Demands demands_of(const Config& config, const Placement& placement) {
  const auto demand = [&](Role role, const ResourceOptions& needs, Demand::Gpu shared) {
    Demand result{std::string(name_of(role)), needs.amounts()};
    const Resources usual = placement.node_sizes.contains(role) ? placement.node_sizes.at(role)
                                                                : Resources({{kCpus, 1}});
    result.amounts.set(kCpus, needs.cpus.value_or(usual[kCpus]));
    result.amounts.set(kMemory, needs.memory.value_or(usual[kMemory]));
    if (!needs.gpus && placement.automatic.contains(role)) {
      if (placement.automatic.at(role) == AutoGpu::kShared) result.gpu = shared;
      if (placement.automatic.at(role) == AutoGpu::kWhole) result.amounts.set(kGpus, 1);
    }
    result.may_oversubscribe = !needs.cpus || !config.cluster.is_open();
    return result;
  };
  using enum Demand::Gpu;
  Demand learner = demand(Role::kLearner, config.learner_needs, kApartFromItsKind);
  Demand server = demand(Role::kGeneration, config.generation_needs, kAny);
  if (server.needs_gpu() && config.serving.ranks() > 1)
    server.amounts.set(kGpus, config.serving.ranks());
  learner.holds_model = server.holds_model = true;
  learner.needs_files = learner.stays = true;
  // With LoRA a server is sent only the adapters, so it must read the frozen model itself. With
  // SGLang it writes the weights into the trial's folder.
  server.needs_files = config.model.lora_rank || config.backend().is_remote;
  // A learner would stay on the oversubscribed host, so it waits for a node instead.
  learner.may_oversubscribe &= !config.cluster.has_nodes();
  // A plan for this machine's GPUs is valid only on the head, which is the launcher's host.
  learner.head_only = server.head_only = !placement.gpus.empty();
  return {{Role::kLearner, learner},
          {Role::kGeneration, server},
          {Role::kRollout, demand(Role::kRollout, config.rollout_needs, kByShare)},
          {Role::kManager, {.kind = kManager, .amounts = {}, .stays = true, .head_only = true}}};
}

std::vector<NodeType> node_types_of(const Config& config, const Placement& placement) {
  std::vector<NodeType> types = config.cluster.node_types;
  if (!types.empty() || !config.cluster.has_nodes()) return types;
  for (const auto& [role, demand] : demands_of(config, placement)) {
    if (role == Role::kManager ||
        (role == Role::kGeneration && config.is_supervised() && !config.has_servers()))
      continue;
    const Resources& amounts = demand.amounts;
    ResourceOptions resources{.cpus = amounts[kCpus] > 0 ? amounts[kCpus] : 1,
                              .gpus = demand.needs_gpu() ? demand.gpu_count() : 0,
                              .memory = std::nullopt,
                              .named = amounts.named()};
    if (amounts[kMemory] > 0) resources.memory = amounts[kMemory];
    const auto twin = std::ranges::find_if(types, [&](const NodeType& type) {
      return type.resources.amounts().all() == resources.amounts().all();
    });
    if (twin != types.end()) {
      twin->name += "-" + demand.kind;
    } else {
      types.push_back({.name = demand.kind, .resources = resources, .max = kMaxActorsOfARole});
    }
  }
  return types;
}

std::optional<std::string> gpu_warning(const std::string& host, const Capacity& capacity,
                                       const Demands& demands) {
  const double offered = capacity.amounts[kGpus];
  if (offered > static_cast<double>(capacity.gpu_bytes.size())) {
    return fmt::format(
        "{} offers {} GPUs and has {}. An actor that gets one of the rest uses the CPU", host,
        offered, capacity.gpu_bytes.size());
  }
  const auto needs_gpu = [](const auto& entry) { return entry.second.needs_gpu(); };
  if (offered == 0 || std::ranges::any_of(demands, needs_gpu)) return std::nullopt;
  return fmt::format("no actor asks for the GPUs of {}. Set generation.gpus=1 and learner.gpus=1",
                     host);
}

}  // namespace sluice
