#include "actors/config/memory_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "actors/config/demands.h"
#include "actors/config/memory_needs.h"
#include "actors/protocol/names.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

constexpr double kHostOverhead = 1e8;  // Each process that loads LibTorch takes this many bytes.
// LibTorch's allocator cannot use every gap between its blocks. Short-lived tensors therefore count
// as filling only this fraction of their room, and a KV cache takes only this fraction of the spare
// memory.
constexpr double kUsableShare = 0.9;

// One use of a GPU's memory, as listed in the error that refuses a trial.
struct MemoryUse {
  double bytes;
  std::string what;
  const char* settings;  // The config keys that can reduce this use.
};

// One GPU, with its free bytes and the actors that are placed on it.
struct GpuBudget {
  int gpu = 0;
  double free = 0;
  std::vector<std::string> tenants;

  [[nodiscard]] int count(Role role) const {
    return static_cast<int>(std::ranges::count_if(
        tenants, [&](const std::string& actor) { return role_of(actor) == role; }));
  }
};

class Planner {
 public:
  Planner(const Config& config, const ModelSpec& model, int longest_prompt,
          const gpu::Survey& survey, Placement placement)
      : config_(config), needs_(config, model, longest_prompt), placement_(std::move(placement)) {
    for (int gpu = 0; gpu < std::ssize(survey.cards); ++gpu) {
      const GpuBudget card{gpu, static_cast<double>(survey.cards[gpu].free_bytes),
                           placement_.tenants_of(gpu)};
      if (card.count(Role::kLearner) + card.count(Role::kGeneration) > 0) cards_.push_back(card);
    }
  }

  [[nodiscard]] MemoryPlan plan(double host_bytes) const {
    const double spare_on_host = check_host(host_bytes);
    const bool recompute = config_.learner.recompute.value_or(needs_recompute(spare_on_host));
    double cache = servers_are_on_gpus() ? INFINITY : host_bytes / 4 / config_.generation_count;
    for (const GpuBudget& card : cards_) {
      const double spare = spare_on(card, recompute);
      if (spare < 0) refuse(card, recompute);
      if (const int servers = card.count(Role::kGeneration); servers > 0)
        cache = std::min(cache, least_cache() + (kUsableShare * spare / servers));
    }
    return {placement_, recompute, needs_.cache().tokens_within(cache)};
  }

 private:
  [[nodiscard]] bool servers_are_on_gpus() const {
    return placement_.gpu_of(generation_name(0)).has_value();
  }
  // Returns the bytes of the configured cache, or else of a cache for a single sequence, whose
  // prompt and sample may each end in a partly filled block.
  [[nodiscard]] double least_cache() const {
    const SchedulerOptions& scheduling = config_.scheduler;
    const int one = static_cast<int>(needs_.longest_sequence()) + (2 * scheduling.block_size);
    return needs_.cache().bytes(scheduling.cache_tokens.value_or(one));
  }

  [[nodiscard]] std::vector<MemoryUse> uses_of(const GpuBudget& card, bool recompute) const {
    const int learners = card.count(Role::kLearner);
    const int servers = card.count(Role::kGeneration);
    const bool publishes = std::ranges::count(card.tenants, kLearner) > 0;
    const int cache = config_.scheduler.cache_tokens.value_or(kMaxCacheTokens);
    const double pass =
        std::max<double>(config_.learner.micro_batch_tokens, needs_.longest_sequence());
    return {
        {learners * needs_.learner_state(), "the weights, gradient and optimizer",
         "model.path, model.lora_rank, learner.count"},
        {publishes ? needs_.publishing(placement_.transport) : 0, "publishing",
         "generation.transport"},
        {learners * needs_.activations(recompute, true) / kUsableShare,
         fmt::format("the activations of up to {} tokens", pass),
         pass > config_.learner.micro_batch_tokens
             ? "sampling.max_new_tokens, task.max_prompt_tokens"
             : "learner.micro_batch_tokens"},
        {servers * needs_.served_weights(), "the weights being served", "generation.count"},
        {servers * needs_.server_step(cache, true) / kUsableShare, "a server's step",
         "generation.token_budget"},
        {servers * least_cache(), "the KV cache",
         config_.scheduler.cache_tokens ? "generation.cache_tokens" : "sampling.max_new_tokens"},
        {card.count(Role::kRollout) * config_.rollout_needs.gpus.value_or(0) * card.free,
         "the rewards", "rollout.gpus"},
        {(learners + servers) * kGpuReserve, "the processes' reserves", "generation.count"}};
  }

  [[nodiscard]] double spare_on(const GpuBudget& card, bool recompute) const {
    double spare = card.free;
    for (const MemoryUse& use : uses_of(card, recompute)) spare -= use.bytes;
    return spare;
  }

  // Activations may take all of the spare memory, or half of it if a KV cache would take the rest.
  [[nodiscard]] bool needs_recompute(double spare_on_host) const {
    if (!placement_.gpu_of(kLearner))
      return config_.learner.count * needs_.activations(false, false) > spare_on_host / 2;
    return std::ranges::any_of(cards_, [&](const GpuBudget& card) {
      const bool has_rival = card.count(Role::kGeneration) > 0 && !config_.scheduler.cache_tokens;
      const double activations = card.count(Role::kLearner) * needs_.activations(false, true);
      return activations > 0 && spare_on(card, false) < (has_rival ? activations : 0);
    });
  }

  [[noreturn]] void refuse(const GpuBudget& card, bool recompute) const {
    std::vector<MemoryUse> uses = uses_of(card, recompute);
    std::ranges::sort(uses, std::greater(), &MemoryUse::bytes);
    std::string lines;
    for (const auto& [bytes, what, settings] : uses) {
      if (bytes >= 0.05e9)
        lines += fmt::format("{:8.1f} GB for {} ({})\n", bytes / 1e9, what, settings);
    }
    throw UserError("GPU {} needs {:.1f} GB for {}, and has {:.1f} free:\n{}{}", card.gpu,
                    (card.free - spare_on(card, recompute)) / 1e9, fmt::join(card.tenants, ", "),
                    card.free / 1e9, lines,
                    spare_on(card, true) >= 0
                        ? "With learner.recompute=auto it would fit"
                        : "Change a setting in brackets. If another program has the GPU, hide it "
                          "with CUDA_VISIBLE_DEVICES");
  }

  void check_cache(double room) const {
    const double asked =
        config_.scheduler.cache_tokens ? needs_.cache().bytes(*config_.scheduler.cache_tokens) : 0;
    if (asked <= room) return;
    throw UserError("generation.cache_tokens takes {:.1f} GB for each server, and there are {:.1f}",
                    asked / 1e9, room / 1e9);
  }

  // Returns the spare bytes of host memory. Activations on a CPU never cause a refusal, because
  // host memory is taken only as it is used, and few samples may reach their length limit.
  [[nodiscard]] double check_host(double host_bytes) const {
    const bool on_gpus = placement_.gpu_of(kLearner).has_value();
    const Transport transport = placement_.transport;
    // A learner on a GPU copies master weights and moments to the host for a checkpoint.
    const double learners =
        on_gpus ? 12 * needs_.parameters() : config_.learner.count * needs_.learner_state();
    int copies = transport == Transport::kSharedMemory ? 2 : 0;
    if (transport == Transport::kZeroMq || transport == Transport::kStream)
      copies = 2 + (2 * config_.generation_count);
    if (on_gpus && is_published_on_host(transport)) ++copies;
    // A step with several updates keeps a backup of the master weights and moments to roll back to.
    const double backup = config_.optimizer.updates_per_step() > 1 ? 12 * needs_.parameters() : 0;
    const double frozen = servers_are_on_gpus() ? 0 : config_.generation_count * needs_.frozen();
    const double needed = learners + backup + frozen + (copies * needs_.weights()) +
                          (kHostOverhead * (config_.learner.count + config_.generation_count));
    if (needed > host_bytes) {
      throw UserError(
          "model.path: training this model takes over {:.1f} GB with learner.count={} and "
          "generation.count={}, and this machine has {:.1f}",
          needed / 1e9, config_.learner.count, config_.generation_count, host_bytes / 1e9);
    }
    if (!servers_are_on_gpus()) check_cache((host_bytes - needed) / config_.generation_count);
    return host_bytes - needed;
  }

  const Config& config_;
  MemoryNeeds needs_;
  Placement placement_;
  std::vector<GpuBudget> cards_;  // The GPUs that have a learner or a server.
};

// Returns the bytes that an actor of `role` may count on, on a host that the launcher could not
// plan for. `unclaimed` is the fraction that the actor gets if it asked for no share.
double share_of_host(const Config& config, const Inputs& inputs, Role role, std::optional<int> gpu,
                     double unclaimed, std::int64_t host_bytes) {
  const Capacity& host = inputs.host.capacity;
  const Resources asked = demands_of(config, inputs.placement).at(role).amounts;
  if (!gpu) {
    const double memory = host.amounts[kMemory];
    return asked[kMemory] > 0 ? asked[kMemory] : unclaimed * (memory > 0 ? memory : host_bytes);
  }
  const double share = asked[kGpus];
  return (kUsableShare * (share > 0 ? share : unclaimed) * host.gpu_bytes.at(*gpu)) - kGpuReserve;
}

}  // namespace

// Publishing weights from the GPU takes buffers on the GPU, and publishing through host memory
// takes none. Going through the host is slower, but not as slow as a server whose KV cache cannot
// hold its part of a step.
MemoryPlan plan_memory(const Config& config, const ModelSpec& model, int longest_prompt,
                       const gpu::Survey& survey, std::int64_t host_bytes) {
  const auto plan_for = [&](const Config& settings) {
    return Planner(settings, model, longest_prompt, survey, place(settings, survey))
        .plan(static_cast<double>(host_bytes));
  };
  if (config.transport != Transport::kAuto) return plan_for(config);
  const auto if_it_fits = [&](const Config& settings) -> std::optional<MemoryPlan> {
    try {
      return plan_for(settings);
    } catch (const UserError&) {
      return std::nullopt;
    }
  };
  Config through_host = config;
  through_host.transport = Transport::kSharedMemory;
  const std::optional<MemoryPlan> direct = if_it_fits(config);
  if (!direct) return plan_for(through_host);
  const std::int64_t group =
      longest_prompt + (std::int64_t{config.sampling.group_size} * config.sampling.max_new_tokens);
  const bool is_starved =
      !config.scheduler.cache_tokens &&
      direct->cache_tokens * config.generation_count < config.gate.groups_per_step * group;
  const std::optional<MemoryPlan> roomier = is_starved ? if_it_fits(through_host) : std::nullopt;
  return roomier && roomier->cache_tokens > 1.5 * direct->cache_tokens ? *roomier : *direct;
}

double planned_bytes(const Config& config, const ModelSpec& model, int longest_prompt,
                     const MemoryPlan& plan, const std::string& actor) {
  const MemoryNeeds needs(config, model, longest_prompt);
  if (role_of(actor) == Role::kGeneration)
    return needs.served_weights() + needs.server_step(plan.cache_tokens, true) +
           needs.cache().bytes(plan.cache_tokens);
  return needs.learner_state() + needs.activations(plan.recompute, true) +
         (actor == kLearner ? needs.publishing(plan.placement.transport) : 0);
}

int cache_tokens_here(const Config& config, const ModelSpec& model, const Inputs& inputs,
                      std::optional<int> gpu, std::int64_t host_bytes) {
  if (!config.cluster.is_open() || config.scheduler.cache_tokens) return inputs.cache_tokens;
  const MemoryNeeds needs(config, model, inputs.longest_prompt);
  const double own = share_of_host(config, inputs, Role::kGeneration, gpu, 0.25, host_bytes);
  const int tokens = needs.cache().tokens_within(
      own - needs.served_weights() - needs.server_step(inputs.cache_tokens, gpu.has_value()));
  return std::clamp(tokens, inputs.least_cache_tokens, inputs.cache_tokens);
}

bool recompute_here(const Config& config, const ModelSpec& model, const Inputs& inputs,
                    std::optional<int> gpu, std::int64_t host_bytes) {
  if (!config.cluster.is_open()) return inputs.recompute;
  const MemoryNeeds needs(config, model, inputs.longest_prompt);
  const double own = share_of_host(config, inputs, Role::kLearner, gpu, 1, host_bytes);
  const double spare = own - needs.learner_state() - needs.publishing(inputs.placement.transport);
  // Servers may later share this memory, unless the learner has reserved its part.
  return config.learner.recompute.value_or(needs.activations(false, gpu.has_value()) > spare / 2);
}

}  // namespace sluice
