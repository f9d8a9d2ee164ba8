#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/config/options.h"

namespace sluice {

enum class Algorithm : std::uint8_t {
  kGrpo,
  kDrGrpo,
  kDapo,
  kRloo,
  kGspo,
  kCispo,
  kPpo,
  kSft,
  kDistill
};
// The main term of the loss. Distillation has none besides the teacher's.
enum class Loss : std::uint8_t { kPolicyGradient, kCrossEntropy, kTeacherAlone };
enum class Advantage : std::uint8_t { kStandardized, kCentered, kLeaveOneOut };
enum class Ratio : std::uint8_t { kToken, kSequence, kTruncated };
enum class Normalization : std::uint8_t { kToken, kSequence, kConstant };

// The training objective, with every choice resolved. The defaults are GRPO.
struct Objective {
  Advantage advantage = Advantage::kStandardized;
  Ratio ratio = Ratio::kToken;
  Normalization normalization = Normalization::kToken;
  double clip_low = 0.2;
  double clip_high = 0.2;
  double max_importance = 5;
  double kl_coef = 0;
  double entropy_coef = 0;
  int max_new_tokens = 1;
  bool replaces_uniform_groups = false;
  int overlong_tokens = 0;
  double overlong_penalty = 1;
  bool masks_truncated = false;
  Loss loss = Loss::kPolicyGradient;
  std::optional<double> teacher_coef{};  // This is set if there is a teacher.

  [[nodiscard]] bool needs_rewards() const { return loss == Loss::kPolicyGradient; }
  // Returns the overlong penalty, zero or negative, that a sample of this length adds to its
  // reward.
  [[nodiscard]] double length_reward(int length) const;
  // Returns whether a sample whose advantage is zero adds nothing to the loss.
  [[nodiscard]] bool has_only_policy_term() const {
    return needs_rewards() && kl_coef == 0 && entropy_coef == 0 && !teacher_coef;
  }
  // The loss is the sum of the tokens' losses, each times `token_weight`, divided by the sum of the
  // samples' `share_of_divisor`. `length` counts a sample's sampled tokens.
  [[nodiscard]] double token_weight(int length) const;
  [[nodiscard]] double share_of_divisor(int length) const;
};

// The config options of the objective. The algorithm is a preset that fills in each option left
// empty.
struct ObjectiveOptions {
  Algorithm algorithm = Algorithm::kGrpo;
  std::optional<Advantage> advantage{};
  std::optional<Ratio> ratio{};
  std::optional<Normalization> normalization{};
  std::optional<double> clip_low{};
  std::optional<double> clip_high{};
  std::optional<bool> replace_uniform_groups{};
  std::optional<int> overlong_tokens{};
  double overlong_penalty = 1;
  double max_importance = 5;
  double kl_coef = 0;
  double entropy_coef = 0;
  bool mask_truncated = false;
  std::string teacher_path{};
  double teacher_coef = 1;

  void declare(OptionSet& options);
  [[nodiscard]] Objective settle(int max_new_tokens) const;
};

}  // namespace sluice
