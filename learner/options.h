#pragma once

#include <cstdint>
#include <optional>

#include "rollout/trajectory.h"
#include "runtime/config/options.h"

// The config options of the optimizer and of the learners. A step trains on one batch, in one or
// more optimizer updates.
namespace sluice {

enum class Schedule : std::uint8_t { kConstant, kLinear, kCosine };

struct OptimizerOptions {
  double lr = 1e-6;
  Schedule schedule = Schedule::kConstant;
  int warmup_steps = 0;
  double min_lr_ratio = 0;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double max_grad_norm = 1;
  int minibatches = 1;
  int passes = 1;

  void declare(OptionSet& options);
  [[nodiscard]] int updates_per_step() const { return minibatches * passes; }
  [[nodiscard]] double rate_at(Step step, Step last) const;
};

// An empty value is `auto`, which the memory plan resolves at each launch.
struct LearnerOptions {
  std::optional<int> count{};
  std::optional<int> micro_batch_tokens{};
  std::optional<bool> recompute{};
  std::optional<bool> shard{};
  std::optional<bool> offload{};
  std::optional<bool> offload_inputs{};
  std::optional<bool> replay_routing{};  // This `auto` is simply true for a mixture of experts.

  // This is the range in which `auto` chooses `micro_batch_tokens`.
  static constexpr int kLeastAutoTokens = 1024;
  static constexpr int kMostAutoTokens = 16384;

  void declare(OptionSet& options);
  void check() const;  // Throws UserError if the keys do not go together.

  [[nodiscard]] int ranks() const { return count.value_or(1); }
  [[nodiscard]] int token_budget() const { return micro_batch_tokens.value_or(kLeastAutoTokens); }
  [[nodiscard]] bool recomputes() const {
    return recompute.value_or(offload_inputs.value_or(false));
  }
  [[nodiscard]] bool is_sharded() const { return shard.value_or(false) && ranks() > 1; }
};

}  // namespace sluice
