#include "learner/options.h"

#include <cmath>
#include <numbers>

#include "runtime/base/errors.h"

namespace sluice {

void OptimizerOptions::declare(OptionSet& options) {
  options.add("train.lr", lr, {0, 1},
              "This is AdamW's learning rate. TRL calls it `learning_rate`, and verl `optim.lr`.");
  options.add_choice("train.schedule", schedule, {"constant", "linear", "cosine"},
                     "This chooses how the learning rate falls after the warm-up. TRL calls it "
                     "`lr_scheduler_type`.");
  options.add("train.warmup_steps", warmup_steps, {0, 1 << 30},
              "The learning rate warms up over this many steps: step n has n / warmup_steps of "
              "`train.lr`.");
  options.add("train.min_lr_ratio", min_lr_ratio, {0, 1},
              "A falling schedule approaches this fraction of `train.lr`.");
  options.add("train.weight_decay", weight_decay, {0, 1},
              "AdamW applies this weight decay to matrices, but not to norms or biases.");
  options.add("train.adam_beta1", beta1, {0, 0.999999},
              "AdamW's first moment decays at this rate.");
  options.add("train.adam_beta2", beta2, {0, 0.999999},
              "AdamW's second moment decays at this rate.");
  options.add("train.adam_epsilon", epsilon, {1e-30, 1},
              "AdamW adds this value to its denominator.");
  options.add(
      "train.max_grad_norm", max_grad_norm, {0, 1e9},
      "A gradient with a larger norm is scaled down to this norm, and 0 turns clipping off. "
      "verl calls it `grad_clip`.");
  options.add(
      "train.minibatches", minibatches, {1, 1 << 16},
      "Each batch is split into this many minibatches, each with its own optimizer update. In "
      "verl it is `train_batch_size` / `ppo_mini_batch_size`.");
  options.add("train.passes", passes, {1, 1000},
              "Each step goes over its minibatches this many times. TRL calls it `num_iterations`, "
              "and verl `ppo_epochs`.");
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
  options.add(
      "learner.count", count, {1, 256}, "auto",
      "This many data-parallel ranks split each batch. `auto` is what the "
      "[plan](sizes.md#what-auto-chooses) chooses for this machine's GPUs, and otherwise 1.");
  options.add(
      "learner.micro_batch_tokens", micro_batch_tokens, {1, 1 << 20}, "auto",
      "One forward and backward pass takes up to this many tokens, which affects memory but "
      "not the result. `auto` is 1024, or on a GPU up to 16384 if there is room. verl calls it "
      "`ppo_max_token_len_per_gpu`.");
  options.add("learner.recompute", recompute,
              "If true, the learner keeps only each layer's input, and recomputes the layer in the "
              "backward pass. `auto` does so if the longest prompt and sample would not fit "
              "otherwise. TRL calls it `gradient_checkpointing`.");
  options.add("learner.shard", shard,
              "If true, the ranks [split the weights and the gradient](sizes.md#sharding) between "
              "them, "
              "as in ZeRO-3 or FSDP. They always split the optimizer's state. `auto` shards if the "
              "model would not fit otherwise.");
  options.add(
      "learner.offload", offload,
      "If true, the master weights and the optimizer's moments [lie in host "
      "memory](sizes.md#offloading), as they always do on a CPU. `auto` offloads if the model "
      "would not fit otherwise. verl calls it `optimizer_offload`.");
  options.add(
      "learner.offload_inputs", offload_inputs,
      "If true, the layers' inputs that `learner.recompute` keeps lie in host memory. `auto` "
      "adds this to `learner.offload` if that is not enough. TRL calls it "
      "`activation_offloading`.");
  options.add(
      "train.replay_routing", replay_routing,
      "If true, the learner sends each token to the [experts](models.md#mixtures-of-experts) "
      "that it used when it was sampled. `auto` does so for every mixture of experts.");
}

void LearnerOptions::check() const {
  if (offload_inputs.value_or(false) && !recompute.value_or(true))
    throw UserError("learner.offload_inputs needs learner.recompute, which is false");
}

}  // namespace sluice
