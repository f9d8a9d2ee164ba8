#include "learner/loss/objective_options.h"

namespace sluice {
namespace {

Objective preset(Algorithm algorithm, int max_new_tokens) {
  switch (algorithm) {
    case Algorithm::kDrGrpo:
      return {.advantage = Advantage::kCentered, .normalization = Normalization::kConstant};
    case Algorithm::kDapo:
      return {.clip_high = 0.28,
              .replaces_uniform_groups = true,
              .overlong_tokens = max_new_tokens / 5};
    case Algorithm::kRloo:
      return {.advantage = Advantage::kLeaveOneOut, .normalization = Normalization::kConstant};
    case Algorithm::kGspo:
      return {.ratio = Ratio::kSequence,
              .normalization = Normalization::kSequence,
              .clip_low = 3e-4,
              .clip_high = 4e-4};
    case Algorithm::kCispo:
      return {.ratio = Ratio::kTruncated, .clip_low = 1, .clip_high = 4};
    case Algorithm::kSft:
      return {.loss = Loss::kCrossEntropy};
    case Algorithm::kDistill:
      return {.loss = Loss::kTeacherAlone};
    case Algorithm::kGrpo:
    case Algorithm::kPpo:
      break;
  }
  return {};
}

}  // namespace

double Objective::length_reward(int length) const {
  const int over = length - (max_new_tokens - overlong_tokens);
  return overlong_tokens > 0 && over > 0 ? -overlong_penalty * over / overlong_tokens : 0;
}

double Objective::token_weight(int length) const {
  return normalization == Normalization::kSequence ? 1.0 / length : 1;
}

double Objective::share_of_divisor(int length) const {
  if (normalization == Normalization::kSequence) return 1;
  return normalization == Normalization::kToken ? length : max_new_tokens;
}

void ObjectiveOptions::declare(OptionSet& options) {
  options.add_choice(
      "train.algorithm", algorithm,
      {"grpo", "dr_grpo", "dapo", "rloo", "gspo", "cispo", "ppo", "sft", "distill"},
      "This preset chooses the [objective](objectives.md), and decides each of the "
      "objective's keys that is `auto`. `ppo` is for [control tasks](control.md), `sft` trains "
      "on [given answers](sft.md), and `distill` learns from [a teacher](distillation.md). "
      "TRL's nearest key is `loss_type`.");
  options.add_choice(
      "train.advantage", advantage, {"standardized", "centered", "leave_one_out"},
      "This chooses how a sample's reward is compared with the rewards of its group. "
      "The nearest keys are TRL's `scale_rewards` and verl's `adv_estimator`.");
  options.add_choice(
      "train.ratio", ratio, {"token", "sequence", "truncated"},
      "This chooses the probability ratio to the step's starting policy, and how that "
      "ratio is clipped. TRL's nearest key is `importance_sampling_level`.");
  options.add_choice(
      "train.normalization", normalization, {"token", "sequence", "constant"},
      "This chooses how the tokens' losses are averaged. verl calls it `loss_agg_mode`.");
  options.add(
      "train.clip_low", clip_low, {0, 1}, "auto",
      "The probability ratio is clipped below at 1 minus this value. TRL calls it `epsilon`, "
      "and verl `clip_ratio_low`.");
  options.add("train.clip_high", clip_high, {0, 1000}, "auto",
              "The probability ratio is clipped above at 1 plus this value. TRL calls it "
              "`epsilon_high`, and verl `clip_ratio_high`.");
  options.add_choice(
      "train.replace_uniform_groups", replace_uniform_groups, {"false", "true"},
      "If true, a group whose rewards are all equal is filtered out and replaced. verl "
      "calls it `filter_groups`.");
  options.add(
      "train.overlong_tokens", overlong_tokens, {0, 1 << 20}, "auto",
      "A length penalty grows over this many last tokens of `sampling.max_new_tokens`. verl "
      "calls it `overlong_buffer`.");
  options.add("train.overlong_penalty", overlong_penalty, {0, 1e6},
              "The length penalty of `train.overlong_tokens` takes this much from the reward of a "
              "sample that reaches the length limit.");
  options.add("train.max_importance", max_importance, {1.1, 1e6},
              "A token is dropped from the loss if it is more than this many times likelier at the "
              "start of the step than when it was sampled.");
  options.add("train.kl_coef", kl_coef, {0, 1000},
              "The KL divergence from the starting model (the k3 estimator) has this weight in the "
              "loss. TRL calls it `beta`, and verl `kl_loss_coef`.");
  options.add("train.entropy_coef", entropy_coef, {0, 1000},
              "The entropy bonus has this weight in the loss. verl calls it `entropy_coeff`.");
  options.add("train.mask_truncated", mask_truncated,
              "If true, a sample that the length limit has cut off is left out of the loss. Its "
              "reward still counts in its group. TRL calls it `mask_truncated_completions`.");
  options.add_text("teacher.path", teacher_path, "as for `model.path`", path_or_hub_id,
                   "This model is the [teacher](distillation.md), whose tokenizer must be the "
                   "student's. TRL calls it `teacher_model_name_or_path`.");
  options.add("teacher.coef", teacher_coef, {0, 1000},
              "The reverse KL divergence to the teacher has this weight in the loss.");
}

Objective ObjectiveOptions::settle(int max_new_tokens) const {
  const Objective usual = preset(algorithm, max_new_tokens);
  return {.advantage = advantage.value_or(usual.advantage),
          .ratio = ratio.value_or(usual.ratio),
          .normalization = normalization.value_or(usual.normalization),
          .clip_low = clip_low.value_or(usual.clip_low),
          .clip_high = clip_high.value_or(usual.clip_high),
          .max_importance = max_importance,
          .kl_coef = kl_coef,
          .entropy_coef = entropy_coef,
          .max_new_tokens = max_new_tokens,
          .replaces_uniform_groups = replace_uniform_groups.value_or(usual.replaces_uniform_groups),
          .overlong_tokens = overlong_tokens.value_or(usual.overlong_tokens),
          .overlong_penalty = overlong_penalty,
          .masks_truncated = mask_truncated,
          .loss = usual.loss,
          .teacher_coef = teacher_path.empty() ? std::nullopt : std::optional(teacher_coef)};
}

}  // namespace sluice
