#include "learner/options.h"

#include <cmath>
#include <numbers>

namespace sluice {

void OptimizerOptions::declare(OptionSet& options) {
  options.add("train.lr", lr, {0, 1}, "AdamW's learning rate.").known_as = {"learning_rate"};
  options
      .add_choice("train.schedule", schedule, {"constant", "linear", "cosine"},
                  "How the rate falls after the warm-up.")
      .known_as = {"lr_scheduler_type"};
  options.add("train.warmup_steps", warmup_steps, {0, 1 << 30},
              "Step n of these has n / warmup_steps of the rate.");
  options.add("train.min_lr_ratio", min_lr_ratio, {0, 1},
              "The share of the rate that a schedule falls towards.");
  options.add("train.weight_decay", weight_decay, {0, 1}, "For matrices; not norms or biases.");
  options.add("train.adam_beta1", beta1, {0, 0.999999}, "The decay of the first moment.");
  options.add("train.adam_beta2", beta2, {0, 0.999999}, "The decay of the second moment.");
  options.add("train.adam_epsilon", epsilon, {1e-30, 1}, "Added to the denominator.");
  options
      .add("train.max_grad_norm", max_grad_norm, {0, 1e9},
           "A longer gradient is scaled down to this; 0 turns that off.")
      .known_as = {"grad_clip"};
  options
      .add("train.minibatches", minibatches, {1, 1 << 16},
           "A batch is dealt into this many parts, each for an update of its own.")
      .known_as = {"steps_per_generation"};
  options.refuse("train.ppo_mini_batch_size",
                 "set train.minibatches to train.groups_per_step divided by that size");
  options.add("train.passes", passes, {1, 1000}, "How often a step goes over its minibatches.")
      .known_as = {"num_iterations", "ppo_epochs"};
}

// No step has a rate of zero, which would spend a batch on nothing.
double OptimizerOptions::rate_at(Step step, Step last) const {
  if (step.value <= warmup_steps) return lr * static_cast<double>(step.value) / warmup_steps;
  if (schedule == Schedule::kConstant) return lr;
  const double done = static_cast<double>(step.value - 1 - warmup_steps) /
                      static_cast<double>(last.value - warmup_steps);
  const double left =
      schedule == Schedule::kLinear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2;
  return lr * std::lerp(min_lr_ratio, 1.0, left);
}

void LearnerOptions::declare(OptionSet& options) {
  options.add("learner.count", count, {1, 256},
              "Ranks. They split each batch, and the master weights and moments.");
  options
      .add("learner.micro_batch_tokens", micro_batch_tokens, {1, 1 << 20},
           "Tokens in one forward and backward pass. Memory follows it; the result does not.")
      .known_as = {"per_device_train_batch_size", "micro_batch_size"};
  options
      .add("learner.recompute", recompute,
           "Keep only each layer's input, and compute the layer again going backward. `auto`: "
           "if the longest prompt and sample would not fit otherwise.")
      .known_as = {"gradient_checkpointing"};
}

}  // namespace sluice
