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

struct LearnerOptions {
  int count = 1;
  int micro_batch_tokens = 1024;
  std::optional<bool> recompute{};       // The memory plan resolves `auto` at each launch.
  std::optional<bool> replay_routing{};  // `auto` is true for a mixture of experts.

  void declare(OptionSet& options);
};

}  // namespace sluice
