#include "actors/plan/host_share.h"

#include <algorithm>

#include "actors/config/demands.h"
#include "actors/plan/learner_memory.h"
#include "actors/plan/memory_plan.h"
#include "actors/plan/node_sizes.h"
#include "actors/plan/server_memory.h"

namespace sluice {
namespace {

// A learner whose state would be larger than this shards it. That is half of a large GPU.
constexpr double kLargestReplicatedState = 40e9;

// `unclaimed` is the fraction that the actor gets if it asked for no share.
double share_of_host(const Config& config, const Inputs& inputs, Role role, std::optional<int> gpu,
                     double unclaimed, std::int64_t host_bytes) {
  const Capacity& host = inputs.host.capacity;
  const Resources asked = demands_of(config, inputs.placement).at(role).amounts;
  if (!gpu) {
    const double memory = host.amounts[kMemory];
    const double own =
        asked[kMemory] > 0 ? asked[kMemory] : unclaimed * (memory > 0 ? memory : host_bytes);
    return role == Role::kGeneration ? own / config.serving.ranks() : own;
  }
  const double share = std::min(1.0, asked[kGpus]);
  return (kUsableShare * (share > 0 ? share : unclaimed) * host.gpu_bytes.at(*gpu)) - kGpuReserve;
}

void settle_learner(Config& config, const Workload& workload, bool on_gpu, double own) {
  LearnerOptions& learner = config.learner;
  const auto memory = [&] { return LearnerMemory(config, workload, on_gpu); };
  const auto is_too_large = [&] {
    Config frugal = config;
    frugal.learner.recompute = learner.recompute.value_or(true);
    const LearnerMemory least(frugal, workload, on_gpu);
    return on_gpu && least.state() + least.step() > own;
  };
  if (!learner.offload) learner.offload = is_too_large();
  if (!learner.offload_inputs)
    learner.offload_inputs = *learner.offload && learner.recompute.value_or(true) && is_too_large();
  // Servers may later share this memory, unless the learner has reserved its part.
  const auto takes_over_half = [&] { return memory().step() > (own - memory().state()) / 2; };
  if (!learner.recompute) learner.recompute = learner.recomputes() || takes_over_half();
  if (learner.micro_batch_tokens || !on_gpu) return;
  learner.micro_batch_tokens = LearnerOptions::kMostAutoTokens;
  while (learner.token_budget() > LearnerOptions::kLeastAutoTokens && takes_over_half())
    learner.micro_batch_tokens = learner.token_budget() / 2;
}

void settle_server(Config& config, const Workload& workload, const Inputs& inputs, bool on_gpu,
                   double own) {
  const ServerMemory server(config, workload, on_gpu);
  if (!config.serving.update_in_place)
    config.serving.update_in_place =
        config.serving.updates_in_place() ||
        (on_gpu && server.weights() > own / 2 && config.serving.interrupt.value_or(true));
  if (on_gpu && !config.scheduler.token_budget) {
    SchedulerOptions& scheduler = config.scheduler;
    scheduler.token_budget = SchedulerOptions::kMostAutoTokens;
    while (scheduler.step_tokens() > SchedulerOptions::kLeastAutoTokens &&
           server.step(inputs.cache_tokens) > (own - server.weights()) / 20)
      scheduler.token_budget = scheduler.step_tokens() / 2;
  }
  if (config.scheduler.cache_tokens) return;
  const int tokens =
      server.cache().tokens_within(own - server.weights() - server.step(inputs.cache_tokens));
  config.scheduler.cache_tokens =
      std::clamp(tokens, inputs.least_cache_tokens, inputs.cache_tokens);
}

}  // namespace

MemoryPlan plan_for_any_hosts(Config config, const Workload& workload, const gpu::Survey& survey) {
  config = with_fixed_sums(std::move(config), survey);
  if (!config.learner.shard)
    config.learner.shard = LearnerMemory(config, workload, false).state() > kLargestReplicatedState;
  const Placement placement = place(config, survey);
  const int cache = config.scheduler.cache_tokens.value_or(
      std::min(ServerMemory(config, workload, false).most_cache_tokens(),
               most_cache_on_a_node(config, workload, placement)));
  return {std::move(config), placement, cache};
}

Config settle_on_this_host(Config config, const Workload& workload, const Inputs& inputs, Role role,
                           std::optional<int> gpu, std::int64_t host_bytes) {
  const auto share = [&](double unclaimed) {
    return share_of_host(config, inputs, role, gpu, unclaimed, host_bytes);
  };
  if (!config.cluster.is_open()) {
    config.scheduler.cache_tokens = inputs.cache_tokens;
  } else if (role == Role::kLearner) {
    settle_learner(config, workload, gpu.has_value(), share(1));
  } else {
    settle_server(config, workload, inputs, gpu.has_value(), share(0.25));
  }
  return config;
}

}  // namespace sluice
