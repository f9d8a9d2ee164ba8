#include "actors/memory_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "actors/demands.h"
#include "actors/memory_needs.h"
#include "actors/names.h"
#include "runtime/errors.h"

namespace sluice {
namespace {

constexpr double kHostOverhead = 1e8;  // For each process that loads LibTorch.
// What is `auto` takes no more of the spare memory than this, since LibTorch's allocator cannot use
// every gap between its blocks.
constexpr double kUsableShare = 0.9;

// What one GPU's tenants need, but for the learners' activations and the servers' caches.
struct CardLoad {
  int gpu = 0;
  std::vector<std::string> tenants;
  double free = 0;
  double fixed = 0;
  int learners = 0;
  int servers = 0;
};

class Planner {
 public:
  Planner(const Config& config, const Architecture& model, int longest_prompt,
          const gpu::Survey& survey, Placement placement)
      : config_(config), needs_(config, model, longest_prompt), placement_(std::move(placement)) {
    for (int gpu = 0; gpu < std::ssize(survey.cards); ++gpu) {
      const CardLoad card = load_of(gpu, static_cast<double>(survey.cards[gpu].free_bytes));
      if (card.learners + card.servers > 0) cards_.push_back(card);
    }
  }

  [[nodiscard]] MemoryPlan plan(double host_bytes) const {
    const double spare_on_host = check_host(host_bytes);
    const bool recompute = config_.learner.recompute.value_or(needs_recompute(spare_on_host));
    double cache = servers_are_on_gpus() ? kMaxCacheTokens * needs_.cached_token()
                                         : host_bytes / 4 / config_.generation_count;
    for (const CardLoad& card : cards_) {
      const double spare = check_card(card, recompute);
      if (card.servers == 0) continue;
      check_cache(spare / card.servers);
      cache = std::min(cache, std::max(kUsableShare * spare / card.servers, least_cache()));
    }
    return {placement_, recompute, std::llround(cache / needs_.cached_token())};
  }

 private:
  [[nodiscard]] bool servers_are_on_gpus() const {
    return placement_.gpu_of(generation_name(0)).has_value();
  }
  // For one sequence, whose prompt and sample may each end in a partly filled block.
  [[nodiscard]] double least_cache() const {
    return (needs_.longest_sequence() + (2 * config_.scheduler.block_size)) * needs_.cached_token();
  }

  [[nodiscard]] CardLoad load_of(int gpu, double free) const {
    CardLoad card{gpu, placement_.tenants_of(gpu), free};
    for (const std::string& actor : card.tenants) {
      if (role_of(actor) == "rollout") {
        card.fixed += config_.rollout_needs.gpus.value_or(0) * free;
      } else if (role_of(actor) == "generation") {
        ++card.servers;
        card.fixed += kGpuReserve +
                      needs_.server(config_.scheduler.cache_tokens.value_or(kMaxCacheTokens), true);
      } else {
        ++card.learners;
        card.fixed += kGpuReserve + needs_.learner_state() +
                      (actor == kLearner ? needs_.publishing(placement_.transport) : 0);
      }
    }
    return card;
  }

  // Activations may take all that is spare, or half of it where caches need the same memory.
  [[nodiscard]] bool needs_recompute(double spare_on_host) const {
    if (!placement_.gpu_of(kLearner))
      return config_.learner.count * needs_.activations(false, false) > spare_on_host / 2;
    const double asked = config_.scheduler.cache_tokens.value_or(0) * needs_.cached_token();
    return std::ranges::any_of(cards_, [&](const CardLoad& card) {
      const double spare = card.free - card.fixed - (card.servers * std::max(asked, least_cache()));
      const double share = card.servers > 0 && asked == 0 ? 0.5 : kUsableShare;
      return card.learners > 0 && card.learners * needs_.activations(false, true) > share * spare;
    });
  }

  // Returns the bytes that are left for the caches.
  [[nodiscard]] double check_card(const CardLoad& card, bool recompute) const {
    const double room = card.free - card.fixed - (card.servers * least_cache());
    const double activations = card.learners * needs_.activations(recompute, true);
    if (activations <= room) return card.free - card.fixed - activations;
    throw UserError(
        "GPU {} needs {:.1f} GB for {}, and has {:.1f} free. {}. If another program has the GPU, "
        "hide it with CUDA_VISIBLE_DEVICES",
        card.gpu, (card.free - room + activations) / 1e9, fmt::join(card.tenants, ", "),
        card.free / 1e9, remedy(card, room, activations));
  }

  [[nodiscard]] std::string remedy(const CardLoad& card, double room, double activations) const {
    if (card.learners == 0) {
      return "Choose a smaller model.path, or lower generation.count, generation.token_budget or "
             "sampling.max_new_tokens";
    }
    if (room < 0) {
      return "Choose a smaller model.path, set model.lora_rank, or spread the optimizer over more "
             "GPUs with learner.count";
    }
    return fmt::format(
        "Of that, {:.1f} GB are the activations for a prompt and a sample of {} tokens together. "
        "{}",
        activations / 1e9, needs_.longest_sequence(),
        card.learners * needs_.activations(true, true) <= room
            ? "Set learner.recompute to auto"
            : "Lower learner.micro_batch_tokens, sampling.max_new_tokens or "
              "task.max_prompt_tokens");
  }

  void check_cache(double room) const {
    const double asked = config_.scheduler.cache_tokens.value_or(0) * needs_.cached_token();
    if (asked <= room) return;
    throw UserError("generation.cache_tokens takes {:.1f} GB for each server, and there are {:.1f}",
                    asked / 1e9, room / 1e9);
  }

  // Returns the bytes that are spare. Activations on a CPU refuse no trial, since the host's memory
  // is taken only as it is used, and few samples may be as long as their limit.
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
    // A step of several updates keeps a copy of them to go back to.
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
  std::vector<CardLoad> cards_;  // Those with a learner or a server.
};

// The bytes that an actor of `role` may count on, on a host that the launcher could not know.
double share_of_host(const Config& config, const Inputs& inputs, const char* role,
                     const ResourceOptions& asked, std::optional<int> gpu, double unclaimed,
                     std::int64_t host_bytes) {
  const Capacity& host = inputs.host.capacity;
  if (!gpu) {
    const double memory = host.amounts[kMemory];
    return asked.memory.value_or(unclaimed * (memory > 0 ? memory : host_bytes));
  }
  const double share = demands_of(config, inputs.placement).at(role).amounts[kGpus];
  return (kUsableShare * (share > 0 ? share : unclaimed) * host.gpu_bytes.at(*gpu)) - kGpuReserve;
}

}  // namespace

// To publish from the GPU takes buffers there, and to publish through the host takes none.
MemoryPlan plan_memory(const Config& config, const Architecture& model, int longest_prompt,
                       const gpu::Survey& survey, std::int64_t host_bytes) {
  const auto plan_for = [&](const Config& settings) {
    return Planner(settings, model, longest_prompt, survey, place(settings, survey))
        .plan(static_cast<double>(host_bytes));
  };
  try {
    return plan_for(config);
  } catch (const UserError&) {
    if (config.transport != Transport::kAuto) throw;
    Config through_host = config;
    through_host.transport = Transport::kSharedMemory;
    return plan_for(through_host);
  }
}

double planned_bytes(const Config& config, const Architecture& model, int longest_prompt,
                     const MemoryPlan& plan, const std::string& actor) {
  const MemoryNeeds needs(config, model, longest_prompt);
  if (role_of(actor) == "generation")
    return needs.server(plan.cache_tokens, true) + (plan.cache_tokens * needs.cached_token());
  return needs.learner_state() + needs.activations(plan.recompute, true) +
         (actor == kLearner ? needs.publishing(plan.placement.transport) : 0);
}

int cache_tokens_here(const Config& config, const Architecture& model, const Inputs& inputs,
                      std::optional<int> gpu, std::int64_t host_bytes) {
  if (!config.cluster.is_open() || config.scheduler.cache_tokens) return inputs.cache_tokens;
  const MemoryNeeds needs(config, model, inputs.longest_prompt);
  const double own =
      share_of_host(config, inputs, "generation", config.generation_needs, gpu, 0.25, host_bytes);
  const double tokens =
      (own - needs.server(inputs.cache_tokens, gpu.has_value())) / needs.cached_token();
  return static_cast<int>(
      std::clamp<double>(tokens, inputs.least_cache_tokens, inputs.cache_tokens));
}

bool recompute_here(const Config& config, const Architecture& model, const Inputs& inputs,
                    std::optional<int> gpu, std::int64_t host_bytes) {
  if (!config.cluster.is_open()) return inputs.recompute;
  const MemoryNeeds needs(config, model, inputs.longest_prompt);
  const double own =
      share_of_host(config, inputs, "learner", config.learner_needs, gpu, 1, host_bytes);
  const double spare = own - needs.learner_state() - needs.publishing(inputs.placement.transport);
  // Servers may come to share the memory, unless the learner has asked for its part of it.
  return config.learner.recompute.value_or(needs.activations(false, gpu.has_value()) > spare / 2);
}

}  // namespace sluice
