#include "actors/plan/memory_plan.h"

#include <algorithm>
#include <cmath>

#include "actors/protocol/names.h"
#include "model/spec/tensor_parallel.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// A choice that costs some speed must make a starved cache at least this much larger.
constexpr double kWorthwhileGain = 1.25;

// Returns the number of GPUs to divide between learners and servers. One that another program has
// partly filled is left to that program.
int usable_gpus(const Config& config, const gpu::Survey& survey) {
  const std::vector<std::int64_t> free = free_bytes_of(survey);
  if (free.empty()) return 0;
  const auto is_free = [most = std::ranges::max(free)](std::int64_t bytes) {
    return bytes >= 0.75 * most;
  };
  const double for_rewards =
      std::ceil(config.rollout_count * config.rollout_needs.gpus.value_or(0));
  return std::max(1, static_cast<int>(std::ranges::count_if(free, is_free) - for_rewards));
}

// Lists the ways to divide the GPUs, the best first. That is half for each role, then more
// learners, and then fewer. Each comes with ever more GPUs to a server.
std::vector<Config> divisions_of_gpus(const Config& config, const Workload& workload, int gpus) {
  const double learners_share = config.learner_needs.gpus.value_or(1);
  const double servers_share = config.engines() > 0 ? config.generation_needs.gpus.value_or(1) : 0;
  const bool may_spread = gpus > 1 && workload.is_large() && !config.serving.takes_turns();
  const bool chooses_learners = may_spread && !config.learner.count && learners_share == 1;
  const bool chooses_servers =
      may_spread && !config.generation_count && servers_share == 1 && !config.is_supervised();

  std::vector learner_counts{config.learner.ranks()};
  if (chooses_learners) {
    const int for_servers =
        static_cast<int>(std::ceil(config.engines() * config.serving.ranks() * servers_share));
    const int most = std::max(1, gpus - for_servers);
    // SGLang's servers may be about to take the other GPUs.
    const bool wants_few = config.backend().is_remote || !workload.trains;
    const int with_work =
        wants_few ? 1 : config.gate.groups_per_step / config.optimizer.minibatches;
    learner_counts = {std::min({chooses_servers ? gpus / 2 : most, most, with_work})};
    for (int count = learner_counts[0] + 1; count <= most; ++count) learner_counts.push_back(count);
    for (int count = learner_counts[0] - 1; count > 0; --count) learner_counts.push_back(count);
  }

  std::vector<Config> divisions;
  for (const int learners : learner_counts) {
    const int left = gpus - static_cast<int>(std::ceil(learners * learners_share));
    const bool may_split = may_spread && !config.serving.tensor_parallel && servers_share == 1;
    const int most_ranks =
        may_split ? std::max(1, left / config.engines()) : config.serving.ranks();
    for (int ranks = config.serving.ranks(); ranks <= most_ranks; ranks *= 2) {
      Config& division = divisions.emplace_back(config);
      division.learner.count = learners;
      division.serving.tensor_parallel = config.engines() > 0 ? std::optional(ranks) : std::nullopt;
      if (config.engines() == 0) continue;
      division.generation_count = chooses_servers
                                      ? std::clamp(left / ranks, 1, config.gate.most_in_flight())
                                      : config.engines();
    }
  }
  return divisions;
}

bool contradicts_itself(const Config& config) try {
  config.learner.check();
  config.serving.check();
  return false;
} catch (const UserError&) {
  return true;
}

// Lists the ways to hold the model that the config leaves open, in the order of what they cost in
// speed.
std::vector<Config> ways_to_hold_the_model(const Config& config) {
  const auto choices = [](std::optional<bool> setting, bool is_possible) {
    if (setting) return std::vector{*setting};
    return is_possible ? std::vector{false, true} : std::vector{false};
  };
  const LearnerOptions& learner = config.learner;
  const ServingOptions& serving = config.serving;
  const bool is_one_pair = learner.ranks() == 1 && config.engines() == 1;
  std::vector<Config> ways;
  for (const bool offload : choices(learner.offload, true)) {
    for (const bool inputs : choices(learner.offload_inputs, offload)) {
      for (const bool shard : choices(learner.shard, learner.ranks() > 1)) {
        for (const bool turns : choices(serving.take_turns, is_one_pair)) {
          for (const bool in_place : choices(serving.update_in_place, true)) {
            Config& way = ways.emplace_back(config);
            way.learner.offload = offload;
            way.learner.offload_inputs = inputs;
            way.learner.shard = shard;
            if (config.engines() == 0) continue;
            way.serving.take_turns = turns;
            way.serving.update_in_place = in_place;
          }
        }
      }
    }
  }
  std::erase_if(ways, contradicts_itself);
  return ways;
}

class Planner {
 public:
  Planner(const Config& config, const Workload& workload, const Machine& machine)
      : config_(config), workload_(workload), machine_(machine) {}

  MemoryPlan plan() {
    std::optional<MemoryPlan> best;
    for (const Config& division :
         divisions_of_gpus(config_, workload_, usable_gpus(config_, machine_.gpus))) {
      keep_the_better(best, plan_division(division));
      if (best && holds(*best, 1)) break;
    }
    if (!best) throw UserError("{}", first_error_);
    return with_token_budgets(*std::move(best));
  }

 private:
  std::optional<MemoryPlan> plan_division(const Config& division) {
    const double groups = 1.0 * config_.gate.groups_per_step / std::max(1, division.engines());
    std::optional<MemoryPlan> best;
    for (const Config& way : ways_to_hold_the_model(division)) {
      keep_the_better(best, budget_for(way));
      if (best && holds(*best, std::max(1.0, groups))) break;
    }
    return best;
  }

  std::optional<MemoryPlan> budget_for(const Config& choice) try {
    return budget_memory(choice, workload_, machine_);
  } catch (const UserError& error) {
    if (first_error_.empty()) first_error_ = error.what();
    return std::nullopt;
  }

  // Returns whether the plan fits with its margins, and each server's cache holds so many groups,
  // if that matters.
  [[nodiscard]] bool holds(const MemoryPlan& plan, double groups) const {
    const bool chooses_cache =
        !config_.scheduler.cache_tokens && plan.placement.gpus.contains(generation_name(0));
    const double wanted =
        std::min<double>(groups, config_.gate.most_in_flight()) * workload_.longest_group(config_);
    return plan.keeps_margins() && (!chooses_cache || plan.cache_tokens >= wanted);
  }

  static void keep_the_better(std::optional<MemoryPlan>& best, std::optional<MemoryPlan> next) {
    if (!next) return;
    if (!best || is_better(*next, *best)) best = std::move(next);
  }

  static bool is_better(const MemoryPlan& slower, const MemoryPlan& plainer) {
    if (!slower.fits() || !plainer.fits()) return slower.shortfall() < plainer.shortfall();
    if (slower.keeps_margins() != plainer.keeps_margins()) return slower.keeps_margins();
    return slower.cache_tokens > kWorthwhileGain * plainer.cache_tokens;
  }

  // Longer passes keep a GPU busier, and gather sharded weights less often. Longer steps of a
  // server prefill sooner. Both get only memory that nothing else has a use for.
  MemoryPlan with_token_budgets(MemoryPlan plan) {
    const double least_cache = 0.95 * plan.cache_tokens;
    const auto raise = [&](auto budget_in, int least, int most, const std::string& actor) {
      if (budget_in(plan.config)) return;
      budget_in(plan.config) = least;
      if (!plan.fits() || !plan.placement.gpus.contains(actor)) return;
      Config larger = plan.config;
      for (int tokens = most; tokens > least; tokens /= 2) {
        budget_in(larger) = tokens;
        std::optional<MemoryPlan> next = budget_for(larger);
        if (!next || !next->keeps_margins() || next->cache_tokens < least_cache) continue;
        plan = *std::move(next);
        return;
      }
    };
    raise([](Config& config) -> auto& { return config.learner.micro_batch_tokens; },
          LearnerOptions::kLeastAutoTokens, LearnerOptions::kMostAutoTokens, kLearner);
    if (config_.engines() == 0) return plan;
    raise([](Config& config) -> auto& { return config.scheduler.token_budget; },
          SchedulerOptions::kLeastAutoTokens, SchedulerOptions::kMostAutoTokens,
          generation_name(0));
    return plan;
  }

  const Config& config_;
  const Workload& workload_;
  const Machine& machine_;
  std::string first_error_;
};

}  // namespace

MemoryPlan plan_memory(const Config& config, const Workload& workload, const Machine& machine) {
  split_model(workload.model, config.serving.ranks());  // This refuses an impossible split.
  return Planner(with_fixed_sums(config, machine.gpus), workload, machine).plan();
}

Config with_fixed_sums(Config config, const gpu::Survey& survey) {
  constexpr int kTokensOnAGpu = 4096;
  if (!config.gate.reproducible) return config;
  LearnerOptions& learner = config.learner;
  const bool on_gpus = !survey.cards.empty() && config.learner_needs.gpus != 0;
  learner.count = learner.ranks();
  learner.shard = learner.shard.value_or(false);
  if (on_gpus)
    config.model.disable_kernels.insert(kUnrepeatableOnGpus.begin(), kUnrepeatableOnGpus.end());
  learner.micro_batch_tokens = learner.micro_batch_tokens.value_or(
      on_gpus ? kTokensOnAGpu : LearnerOptions::kLeastAutoTokens);
  if (config.engines() > 0) config.serving.tensor_parallel = 1;
  return config;
}

}  // namespace sluice
