#include "actors/plan/remedies.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "actors/config/config_rules.h"
#include "runtime/base/errors.h"
#include "runtime/config/config_reader.h"

namespace sluice {
namespace {

// These changes leave the result alone, or nearly so, and come first.
constexpr std::array kAutoKeys{"learner.recompute",
                               "learner.shard",
                               "learner.offload",
                               "learner.offload_inputs",
                               "learner.micro_batch_tokens",
                               "learner.count",
                               "generation.count",
                               "generation.cache_tokens",
                               "generation.token_budget",
                               "generation.long_prompt_tokens",
                               "generation.interrupt",
                               "generation.tensor_parallel",
                               "generation.update_in_place",
                               "generation.take_turns",
                               "generation.transport"};
constexpr std::array kOtherChanges{"model.dtype=bfloat16", "train.minibatches=1", "train.passes=1",
                                   "train.kl_coef=0", "model.lora_rank=16"};
// Sequences that are shortened by more than this factor would make it another task.
constexpr int kMostShortening = 8;

class Search {
 public:
  Search(const Config& config, Workload workload, const Machine& machine, bool is_resume)
      : config_(config), workload_(std::move(workload)), machine_(machine), is_resume_(is_resume) {}

  std::vector<Remedy> remedies() {
    Remedy all;
    for (const char* key : kAutoKeys) all.push_back(fmt::format("{}=auto", key));
    all.insert(all.end(), kOtherChanges.begin(), kOtherChanges.end());
    std::erase_if(all, [&](const std::string& change) { return !is_a_change(change); });

    std::vector<Remedy> found;
    for (const std::string& change : all) {
      if (fits({change})) found.push_back({change});
    }
    if (const auto shorter = with_shorter_sequences({})) found.push_back(*shorter);
    if (!found.empty()) return found;

    std::optional<Remedy> combined = fits(all) ? all : with_shorter_sequences(all);
    if (!combined) return {};
    for (const std::string& change : all | std::views::reverse) {
      Remedy fewer = *combined;
      std::erase(fewer, change);
      if (fits(fewer)) combined = fewer;
    }
    return {*combined};
  }

 private:
  [[nodiscard]] std::optional<Config> changed_by(const Remedy& changes) const try {
    Config changed = config_;
    read_overrides(changed.options(), changes);
    check_together(changed);
    return changed;
  } catch (const UserError&) {
    return std::nullopt;
  }

  // Returns whether the setting is allowed, and is not the config's own.
  [[nodiscard]] bool is_a_change(const std::string& setting) const {
    const std::string key = setting.substr(0, setting.find('='));
    const auto option_of = [&](Config& config) {
      return *std::ranges::find(config.options().all(), key, &Option::key);
    };
    Config before = config_;
    std::optional<Config> after = changed_by({setting});
    if (!after || (is_resume_ && !option_of(before).may_change)) return false;
    return option_of(before).write() != option_of(*after).write();
  }

  [[nodiscard]] bool fits(const Remedy& changes) try {
    const std::optional<Config> changed = changed_by(changes);
    if (!changed) return false;
    workload_.longest_prompt =
        std::min(longest_prompt_, changed->task.max_prompt_tokens.value_or(INT32_MAX));
    return plan_memory(*changed, workload_, machine_).fits();
  } catch (const UserError&) {
    return false;
  }

  // Halves the longer of the prompt and the sample until the trial fits.
  [[nodiscard]] std::optional<Remedy> with_shorter_sequences(const Remedy& changes) {
    int prompt = longest_prompt_;
    int sample = config_.sampling.max_new_tokens;
    const int shortest = std::max(1, std::max(prompt, sample) / kMostShortening);
    while (!is_resume_ && std::max(prompt, sample) >= 2 * shortest) {
      (prompt > sample ? prompt : sample) /= 2;
      Remedy shorter = changes;
      if (sample < config_.sampling.max_new_tokens)
        shorter.push_back(fmt::format("sampling.max_new_tokens={}", sample));
      if (prompt < longest_prompt_) {
        shorter.push_back(fmt::format("task.max_prompt_tokens={}", prompt));
        if (config_.task.long_prompts != LongPrompts::kSkip)
          shorter.emplace_back("task.long_prompts=skip");
      }
      if (fits(shorter)) return shorter;
    }
    return std::nullopt;
  }

  const Config& config_;
  Workload workload_;
  int longest_prompt_ = workload_.longest_prompt;
  const Machine& machine_;
  bool is_resume_;
};

// Returns the least host memory, from `present` upwards, with which the trial fits on these GPUs.
// It is found by bisection, in whole gigabytes.
std::optional<double> least_memory(const Config& config, const Workload& workload,
                                   const gpu::Survey& gpus, double present) try {
  const MemoryPlan roomy = plan_memory(config, workload, {gpus, 1e15});
  if (!roomy.fits()) return std::nullopt;
  double enough = std::ceil(roomy.host.needed() / 1e9);
  for (double too_little = std::floor(present / 1e9) - 1; enough - too_little > 1;) {
    const double middle = std::floor((enough + too_little) / 2);
    const bool fits = plan_memory(config, workload, {gpus, middle * 1e9}).fits();
    (fits ? enough : too_little) = middle;
  }
  return std::max(enough * 1e9, present);
} catch (const UserError&) {
  return std::nullopt;  // These GPUs do not suit the config.
}

}  // namespace

std::vector<Remedy> remedies_for(const Config& config, const Workload& workload,
                                 const Machine& machine, bool is_resume) {
  return Search(config, workload, machine, is_resume).remedies();
}

std::optional<Machine> machine_that_fits(const Config& config, const Workload& workload,
                                         const Machine& machine) {
  constexpr std::size_t kMostGpus = 16;
  constexpr std::int64_t kLargeGpu = 80'000'000'000;
  gpu::Survey gpus = machine.gpus;
  std::vector<gpu::DeviceProperties>& cards = gpus.cards;
  if (!cards.empty())
    std::ranges::fill(cards, std::ranges::max(cards, {}, &gpu::DeviceProperties::free_bytes));
  while (true) {
    if (const auto memory = least_memory(config, workload, gpus, machine.memory))
      return Machine{gpus, *memory};
    if (cards.empty()) return std::nullopt;
    if (cards.size() < kMostGpus) {
      cards.resize(std::bit_ceil(cards.size() + 1), cards[0]);
    } else if (cards[0].free_bytes < kLargeGpu) {
      cards.resize(1);
      cards[0].free_bytes = kLargeGpu;
    } else {
      return std::nullopt;
    }
  }
}

}  // namespace sluice
