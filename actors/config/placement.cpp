#include "actors/config/placement.h"

#include <algorithm>
#include <set>

#include "actors/config/demands.h"
#include "actors/protocol/names.h"
#include "runtime/base/errors.h"

// Assigns a trial's actors to GPUs, and chooses the transport for weights.
namespace sluice {
namespace {

void check_visible(Role role, const gpu::Survey& survey) {
  if (!survey.cards.empty()) return;
  throw UserError("{0}.gpus asks for a GPU, but there is none: {1}. {0}.gpus=0 uses the CPU",
                  name_of(role), survey.why_none);
}

// Only on a single machine is it known which actors share a GPU, and so how to divide its memory.
// With several hosts, GPUs are shared only if there are too few to go round.
AutoGpu settle_auto(const Config& config, const gpu::Survey& survey, Role role) {
  if (!config.task.traits().trains_language_model ||
      (config.engines() == 0 && role == Role::kGeneration))
    return AutoGpu::kNone;
  const ClusterOptions& cluster = config.cluster;
  Resources needed = demands_of(config, {}).at(role).amounts;
  needed.set(kGpus, role == Role::kGeneration ? config.serving.ranks() : 1);
  const auto fits = [&](const NodeType& type) { return !type.resources.amounts().lacks(needed); };
  const double here = cluster.head.gpus.value_or(survey.cards.size());
  if (std::ranges::any_of(cluster.node_types, fits)) return AutoGpu::kWhole;
  if (here == 0) return AutoGpu::kNone;
  const bool plenty =
      cluster.launcher != Launcher::kLocal || (cluster.is_open() && here > config.learner.ranks());
  return plenty ? AutoGpu::kWhole : AutoGpu::kShared;
}

// The supervisor's own Placer will later reach the same assignment.
void assign_gpus(const Config& config, const gpu::Survey& survey, Placement& placement) {
  Placer placer;
  placer.add_host("here", {Resources({{kGpus, survey.cards.size()}}), free_bytes_of(survey)});
  const Demands demands = demands_of(config, placement);
  for (const auto& [role, count] : {std::pair{Role::kLearner, config.learner.ranks()},
                                    {Role::kGeneration, config.servers()},
                                    {Role::kRollout, config.rollout_count}}) {
    Demand demand = demands.at(role);
    demand.amounts = Resources({{kGpus, demand.amounts[kGpus]}});
    if (!demand.needs_gpu()) continue;
    check_visible(role, survey);
    for (int index = 0; index < count; ++index) {
      const std::string actor = actor_name(role, index);
      if (placer.place(actor, demand)) {
        placement.gpus[actor] =
            placer.device_of(actor).value_or(DeviceAssignment()).gpu.value_or(0);
      } else if (demand.gpu == Demand::Gpu::kApartFromItsKind) {
        throw UserError("learner.count is {}, but each needs a GPU of its own, and {} are visible",
                        count, survey.cards.size());
      } else if (demand.gpu_count() > 1) {
        throw UserError(
            "generation.tensor_parallel gives {} {} neighbouring GPUs of its own, and the {} that "
            "are visible leave it none beside the other actors",
            actor, demand.gpu_count(), survey.cards.size());
      } else {
        throw UserError(
            "the roles' `gpus` leave no room for {} among {} visible GPU{}. A share of 1 keeps all "
            "others off a GPU: ask for a fraction or for auto, or lower a count",
            actor, survey.cards.size(), survey.cards.size() == 1 ? "" : "s");
      }
    }
  }
}

// Where learner 0 and the generation servers run, relative to each other.
struct GpuSpread {
  bool on_gpus = false;
  bool on_cpus = false;
  bool apart = false;     // Whether each process has a different GPU.
  bool together = false;  // Whether all the processes share one GPU.
  bool learners_share = false;
};

GpuSpread spread_here(const Config& config, const gpu::Survey& survey, const Placement& placement) {
  std::set<std::optional<int>> gpus{placement.gpu_of(kLearner)};
  for (int index = 0; index < config.servers(); ++index) {
    gpus.insert(placement.gpu_of(generation_name(index)));
  }
  const bool on_gpus = !gpus.contains(std::nullopt);
  return {on_gpus, !on_gpus && gpus.size() == 1,
          on_gpus && std::ssize(gpus) == config.servers() + 1, on_gpus && gpus.size() == 1,
          placement.gpu_of(kLearner) && config.learner.ranks() > std::ssize(survey.cards)};
}

// Returns what will hold whichever hosts join the trial.
GpuSpread spread_anywhere(const Config& config, const Placement& placement) {
  const Demands demands = demands_of(config, placement);
  const Demand& learner = demands.at(Role::kLearner);
  const Demand& server = demands.at(Role::kGeneration);
  const double share = learner.amounts[kGpus];
  if (!config.has_servers())
    return {learner.needs_gpu(), !learner.needs_gpu(), false, false,
            config.learner.ranks() > 1 && share > 0 && share < 1};
  return {learner.needs_gpu() && server.needs_gpu(), !learner.needs_gpu() && !server.needs_gpu(),
          learner.needs_gpu() && server.amounts[kGpus] >= 1, false,
          config.learner.ranks() > 1 && share > 0 && share < 1};
}

void choose_transport(const Config& config, const GpuSpread& spread, Placement& placement) {
  using enum Transport;
  Transport best = kSharedMemory;
  if (spread.apart) best = kNccl;
  const bool can_share_weights = spread.together && !config.learner.is_sharded();
  if (can_share_weights) best = kCudaIpc;
  if (!config.has_servers()) best = kSharedMemory;
  placement.transport = config.transport == kAuto ? best : config.transport;
  const auto need = [&](Transport transport, bool met, const char* where) {
    if (placement.transport != transport || met) return;
    throw UserError("generation.transport: {} needs the learner and the servers {}. Here {} suits",
                    name_of(transport), where, name_of(best));
  };
  need(kNccl, spread.on_gpus, "on GPUs");
  need(kCudaIpc, spread.together, "on one GPU");
  need(kCudaIpc, can_share_weights, "to have the whole model, without learner.shard");
  need(kZeroMq, spread.on_cpus, "on the CPU");
  if (config.serving.takes_turns() && config.cluster.is_open()) {
    throw UserError(
        "generation.take_turns is for one machine, and cluster.listen or cluster.launcher opens "
        "this trial to others");
  }
  if (config.serving.takes_turns() &&
      (placement.transport != kCudaIpc || config.learner.ranks() > 1 || config.engines() > 1)) {
    throw UserError(
        "generation.take_turns needs one learner and one server on the same GPU of this machine, "
        "with generation.transport=cuda_ipc. CUDA_VISIBLE_DEVICES can hide other GPUs");
  }
  placement.all_on_gpus = config.backend().is_remote
                              ? demands_of(config, placement).at(Role::kLearner).needs_gpu()
                              : spread.on_gpus;
  placement.nccl_shares_a_gpu =
      spread.learners_share || (placement.transport == kNccl && !spread.apart);
}

}  // namespace

std::optional<int> Placement::gpu_of(const std::string& actor) const {
  const auto found = gpus.find(actor);
  return found == gpus.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Placement::tenants_of(int gpu) const {
  std::vector<std::string> tenants;
  for (const auto& [actor, index] : gpus) {
    const int count = role_of(actor) == Role::kGeneration ? gpus_of_a_server : 1;
    if (index <= gpu && gpu < index + count) tenants.push_back(actor);
  }
  return tenants;
}

std::vector<std::int64_t> free_bytes_of(const gpu::Survey& survey) {
  std::vector<std::int64_t> bytes;
  for (const gpu::DeviceProperties& card : survey.cards) {
    if (card.capability < gpu::kMinCapability) {
      throw UserError(
          "{} is older than Ampere, which Sluice needs. Hide it with CUDA_VISIBLE_DEVICES",
          card.name);
    }
    bytes.push_back(card.free_bytes);
  }
  return bytes;
}

Placement place(const Config& config, const gpu::Survey& survey) {
  const ClusterOptions& cluster = config.cluster;
  Placement placement;
  placement.gpus_of_a_server = config.serving.ranks();
  for (const Role role : {Role::kLearner, Role::kGeneration}) {
    placement.automatic[role] = settle_auto(config, survey, role);
  }
  if (cluster.is_open()) {
    choose_transport(config, spread_anywhere(config, placement), placement);
  } else {
    assign_gpus(config, survey, placement);
    choose_transport(config, spread_here(config, survey, placement), placement);
  }
  return placement;
}

}  // namespace sluice
