#include "actors/memory_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "actors/demands.h"
#include "actors/names.h"
#include "model/layout.h"
#include "runtime/errors.h"

namespace sluice {
namespace {

// For each process on a GPU: its context, the libraries' workspaces, and a chunk of logits.
constexpr double kGpuOverhead = 3e9;
constexpr double kHostOverhead = 1e8;  // For each process that loads LibTorch.

// In bytes.
struct Needs {
  Needs(const Config& settings, const Architecture& shape)
      : config(settings),
        model(shape),
        parameters(static_cast<double>(Layout(shape, settings.model.adaptation()).size)) {}

  [[nodiscard]] double weights() const { return parameters * value; }
  // With LoRA, each rank and each server has the model besides.
  [[nodiscard]] double frozen() const {
    return config.model.lora_rank ? static_cast<double>(Layout(model).size) * value : 0;
  }
  [[nodiscard]] double server() const { return frozen() + (kServerBuffers * weights()); }
  [[nodiscard]] double cached_token() const {
    return 2 * value * static_cast<double>(model.layers * model.kv_heads * model.head_size);
  }

  void check_cache(double room) const {
    const double asked = config.scheduler.cache_tokens.value_or(0) * cached_token();
    if (asked <= room) return;
    throw UserError("generation.cache_tokens takes {:.1f} GB for each server, and there are {:.1f}",
                    asked / 1e9, room / 1e9);
  }

  // Weights, reference, gradient, and a shard of the moments and of the master weights.
  [[nodiscard]] double rank() const {
    const double sharded = (value == 4 ? 8.0 : 12.0) / config.learner.count;
    return frozen() + (weights() * (config.objective.kl_coef > 0 ? 2 : 1)) +
           (parameters * (4 + sharded));
  }

  // An estimate, from the tensors that a layer keeps for going backward.
  [[nodiscard]] double activations() const {
    const auto layer = static_cast<double>((16 * model.hidden) + (4 * model.intermediate) +
                                           (6 * model.heads * model.head_size));
    const double kept = config.learner.recompute
                            ? (2 * layer) + static_cast<double>(model.layers * model.hidden)
                            : layer * model.layers;
    return kept * value * config.learner.micro_batch_tokens;
  }

  const Config& config;
  const Architecture& model;
  double parameters;  // That are trained.
  double value = config.model.dtype == Precision::kBfloat16 ? 2 : 4;
};

// Returns the bytes that are left for each of its servers' caches.
double room_on(int gpu, const gpu::Card& card, const Needs& needs, const Placement& placement) {
  const std::vector<std::string> tenants = placement.tenants_of(gpu);
  double fixed = 0;
  double estimated = 0;
  int servers = 0;
  for (const std::string& actor : tenants) {
    estimated += kGpuOverhead;
    if (role_of(actor) == "rollout") {
      estimated +=
          needs.config.rollout_needs.gpus.value_or(0) * static_cast<double>(card.free_bytes);
      continue;
    }
    if (role_of(actor) == "generation") {
      ++servers;
      fixed += needs.server();
    } else {
      fixed += needs.rank();
      estimated += needs.activations();
    }
    if (actor != kLearner) continue;
    fixed += learner_buffers(placement.transport) * needs.weights();
    // An update that comes during a broadcast takes one more.
    if (is_broadcast(placement.transport)) estimated += needs.weights();
  }
  const auto free = static_cast<double>(card.free_bytes);
  if (fixed > free) {
    throw UserError(
        "model.path: GPU {} needs over {:.1f} GB for {}, and has {:.1f} free. If another program "
        "has it, hide it with CUDA_VISIBLE_DEVICES. A higher learner.count needs less of each GPU",
        gpu, fixed / 1e9, fmt::join(tenants, ", "), free / 1e9);
  }
  if (servers == 0) return std::numeric_limits<double>::infinity();
  needs.check_cache((free - fixed) / servers);
  // Where memory is tight the estimates may be too high, so the caches keep a tenth of the rest.
  return std::max(0.9 * (free - fixed - estimated), 0.1 * (free - fixed)) / servers;
}

void check_host(const Needs& needs, const Placement& placement, double host_bytes) {
  const Config& config = needs.config;
  // A learner on a GPU copies master weights and moments to the host for a checkpoint.
  const double learners =
      placement.gpu_of(kLearner) ? 12 * needs.parameters : config.learner.count * needs.rank();
  int copies = placement.transport == Transport::kSharedMemory ? 2 : 0;
  if (placement.transport == Transport::kZeroMq || placement.transport == Transport::kStream)
    copies = 2 + (2 * config.generation_count);
  // A step of several updates keeps a copy of them to go back to.
  const double backup = config.optimizer.updates_per_step() > 1 ? 12 * needs.parameters : 0;
  const double frozen =
      placement.gpu_of(generation_name(0)) ? 0 : config.generation_count * needs.frozen();
  const double needed = learners + backup + frozen + (copies * needs.weights()) +
                        (kHostOverhead * (config.learner.count + config.generation_count));
  if (needed > host_bytes) {
    throw UserError(
        "model.path: training this model takes over {:.1f} GB with learner.count={} and "
        "generation.count={}, and this machine has {:.1f}",
        needed / 1e9, config.learner.count, config.generation_count, host_bytes / 1e9);
  }
  if (!placement.gpu_of(generation_name(0)))
    needs.check_cache((host_bytes - needed) / config.generation_count);
}

}  // namespace

std::int64_t affordable_cache_tokens(const Config& config, const Architecture& model,
                                     const Placement& placement, const gpu::Survey& survey,
                                     std::int64_t host_bytes) {
  const Needs needs(config, model);
  check_host(needs, placement, static_cast<double>(host_bytes));
  double room = placement.gpu_of(generation_name(0))
                    ? std::numeric_limits<double>::infinity()
                    : static_cast<double>(host_bytes) / 4 / config.generation_count;
  for (int gpu = 0; gpu < std::ssize(survey.cards); ++gpu) {
    room = std::min(room, room_on(gpu, survey.cards[gpu], needs, placement));
  }
  return static_cast<std::int64_t>(room / needs.cached_token());
}

int cache_tokens_here(const Config& config, const Architecture& model, const Inputs& inputs,
                      std::optional<int> gpu, std::int64_t host_bytes) {
  if (!config.cluster.is_open() || config.scheduler.cache_tokens) return inputs.cache_tokens;
  constexpr double kUnclaimedShare = 0.25;
  const Needs needs(config, model);
  const ResourceOptions& asked = config.generation_needs;
  const Capacity& host = inputs.host.capacity;
  const double share = demands_of(config, inputs.placement).at("generation").amounts[kGpus];
  const double memory =
      host.amounts[kMemory] > 0 ? host.amounts[kMemory] : static_cast<double>(host_bytes);
  const double own = gpu ? (0.9 * (share > 0 ? share : kUnclaimedShare) *
                            static_cast<double>(host.gpu_bytes.at(*gpu))) -
                               kGpuOverhead
                         : asked.memory.value_or(kUnclaimedShare * memory);
  const double tokens = (own - needs.server()) / needs.cached_token();
  return static_cast<int>(
      std::clamp<double>(tokens, inputs.least_cache_tokens, inputs.cache_tokens));
}

}  // namespace sluice
