// Healthy trials show most of the symptoms too. Their first samples are often cut off, and their
// entropy falls and their groups become uniform as they learn. So a symptom counts only together
// with a sign that learning has stalled.
//
// The mean of a metric that the trial lacks is NaN, for which every comparison here is false.

#include "watch/diagnosis.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sluice {
namespace {

constexpr std::size_t kFewSteps = 3;  // No diagnosis rests on fewer, and the start is their mean.
constexpr double kMostlyCutOff = 0.8;
constexpr double kNearlyAllUniform = 0.95;
constexpr double kCollapsedShare = 0.1;  // Of the first step's entropy.
// The gaps are in nats for each token.
constexpr double kLargeGapOnPolicy = 0.1;
constexpr double kLargeGrownGap = 0.2;
constexpr double kLargeGap = 0.5;

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double metric_in(const EvalRow& row, const char* name) {
  return row.metrics.contains(name) ? row.metrics.at(name) : NAN;
}

class Examination {
 public:
  Examination(const LearningTrend& trend, const SettingTexts& settings)
      : trend_(trend), settings_(settings), steps_(trend.recent("uniform_groups").size()) {}

  // A cause hides the symptoms that follow from it.
  [[nodiscard]] std::vector<Diagnosis> run() const {
    std::vector<Diagnosis> found;
    const auto add = [&](std::optional<Diagnosis> diagnosis) {
      if (diagnosis) found.push_back(std::move(*diagnosis));
      return diagnosis.has_value();
    };
    if (steps_ >= kFewSteps) {
      const bool is_explained =
          !is_mastered() && (add(collapsed_entropy()) || add(cut_off()) || add(uniform_groups()));
      if (!is_explained) add(stuck_reward());
      if (!is_mastered()) add(large_gap());
    }
    add(falling_held_out_reward());
    add(rising_held_out_loss());
    return found;
  }

 private:
  [[nodiscard]] const std::string& setting(const char* key) const { return settings_.at(key); }
  [[nodiscard]] double groups() const {
    return std::atof(setting("train.groups_per_step").c_str());
  }
  [[nodiscard]] double recent(const char* metric) const { return mean_of(trend_.recent(metric)); }
  [[nodiscard]] double latest(const char* metric) const {
    return mean_of(trend_.recent(metric, kFewSteps));
  }
  [[nodiscard]] double at_start(const char* metric) const {
    return mean_of(trend_.first(metric, kFewSteps));
  }
  [[nodiscard]] double uniform_share() const { return recent("uniform_groups") / groups(); }
  [[nodiscard]] bool has_no_signal() const { return uniform_share() >= kNearlyAllUniform; }

  // The samples of a group are alike, so the standard error counts groups.
  [[nodiscard]] bool has_risen() const {
    const double deviation = std::max(at_start("reward_std"), recent("reward_std"));
    const double error = deviation / std::sqrt(groups() * kFewSteps);
    return std::max(recent("reward"), latest("reward")) - at_start("reward") > 1.5 * error;
  }

  // A trial in which few groups teach anything is given less time.
  [[nodiscard]] bool has_had_time_to_rise() const {
    return trend_.length() >= (uniform_share() >= 0.75 ? 5 : 30);
  }

  // Returns whether the reward has come nine tenths of the way to the highest that a sample got.
  [[nodiscard]] bool is_mastered() const {
    const double start = mean_of(trend_.first("reward", 1));
    double highest = start;
    for (const char* metric : {"reward", "highest_reward"}) {
      for (const auto& values : {trend_.first(metric), trend_.recent(metric)})
        highest = std::accumulate(values.begin(), values.end(), highest, std::ranges::max);
    }
    return highest > start &&
           std::max(recent("reward"), latest("reward")) >= std::lerp(start, highest, 0.9);
  }

  // Returns those of several rewards that never told a group's samples apart, early or lately. One
  // with a positive score may simply be satisfied, and so counts only if the trial has stalled.
  [[nodiscard]] std::vector<std::string> stuck_rewards() const {
    if (steps_ < LearningTrend::kWindow) return {};
    const bool has_stalled = has_had_time_to_rise() && !has_risen() && !is_mastered();
    std::vector<std::string> names = trend_.names_under("reward_stds/");
    std::erase_if(names, [&](const std::string& name) {
      const std::vector<double> first = trend_.first("reward_stds/" + name);
      return first.size() < LearningTrend::kWindow / 2 || mean_of(first) > 0 ||
             mean_of(trend_.recent("reward_stds/" + name)) > 0 ||
             (score_of(name) > 0 && !has_stalled);
    });
    return names;
  }

  [[nodiscard]] double score_of(const std::string& reward) const {
    return mean_of(trend_.recent("rewards/" + reward));
  }

  [[nodiscard]] std::optional<Diagnosis> collapsed_entropy() const {
    const double start = mean_of(trend_.first("entropy", 1));
    const bool has_stalled = has_no_signal() || (steps_ == LearningTrend::kWindow && !has_risen());
    if (!has_stalled || !(latest("entropy") < kCollapsedShare * start)) return std::nullopt;
    return Diagnosis{
        "entropy_collapse",
        fmt::format("The entropy has collapsed from {:.3g} to {:.3g}, so the model no longer "
                    "explores, and the reward has stalled at {:.3g}.",
                    start, latest("entropy"), latest("reward")),
        fmt::format("Lower train.lr, which is {}, or raise train.entropy_coef, which is {}. Then "
                    "go on from an early checkpoint with `sluice resume --step`.",
                    setting("train.lr"), setting("train.entropy_coef"))};
  }

  [[nodiscard]] std::optional<Diagnosis> cut_off() const {
    const bool is_intended =
        setting("sampling.ignore_eos") == "true" || setting("task.builtin") != "none";
    if (is_intended || !(recent("truncated") >= kMostlyCutOff)) return std::nullopt;
    std::string effect;
    if (has_no_signal()) {
      effect = "the groups taught nothing, as their samples had equal rewards";
    } else if (const auto stuck = stuck_rewards(); !stuck.empty()) {
      effect = fmt::format("the reward '{}' taught nothing", fmt::join(stuck, "' and '"));
    } else if (has_had_time_to_rise() && !has_risen()) {
      effect = "the reward is no higher than at the start";
    } else {
      return std::nullopt;
    }
    const std::string& turn_limit = setting("sampling.max_turn_tokens");
    return Diagnosis{
        "cut_off",
        fmt::format("In the last {} steps, {:.0f}% of the samples were cut off by the length "
                    "limit, and {}.",
                    steps_, 100 * recent("truncated"), effect),
        fmt::format(
            "Start a new trial with a higher sampling.max_new_tokens, which is {}{}, or ask for "
            "shorter answers in the prompt.",
            setting("sampling.max_new_tokens"),
            turn_limit.empty() ? "" : ", and sampling.max_turn_tokens, which is " + turn_limit)};
  }

  [[nodiscard]] std::optional<Diagnosis> uniform_groups() const {
    if (!has_no_signal()) return std::nullopt;
    return Diagnosis{
        "uniform_groups",
        fmt::format("In the last {} steps, {:.0f}% of the groups taught nothing, as their samples "
                    "had equal rewards. The mean reward is {:.3g}.",
                    steps_, 100 * uniform_share(), recent("reward")),
        fmt::format(
            "Check task.reward against the completions that `sluice samples` shows. If it is "
            "right, the prompts are too hard or too easy: change task.data, give partial credit, "
            "or raise sampling.group_size ({}) or sampling.temperature ({}).",
            setting("sampling.group_size"), setting("sampling.temperature"))};
  }

  [[nodiscard]] std::optional<Diagnosis> stuck_reward() const {
    std::vector<std::string> stuck = stuck_rewards();
    if (stuck.empty()) return std::nullopt;
    for (std::string& name : stuck) {
      name = std::isnan(score_of(name))
                 ? fmt::format("'{}' has scored no sample", name)
                 : fmt::format("'{}' is stuck at {:.3g}", name, score_of(name));
    }
    return Diagnosis{"stuck_reward",
                     fmt::format("The reward {}. Such a reward gives all of a group's samples the "
                                 "same score, and so teaches nothing.",
                                 fmt::join(stuck, ", and ")),
                     "Unless it is a penalty that no sample has earned, try it with `sluice check "
                     "--completion`. Then fix it in task.reward, or give partial credit if the "
                     "model cannot earn it yet."};
  }

  [[nodiscard]] std::optional<Diagnosis> large_gap() const {
    const double gap = recent("logprob_gap");
    if (recent("staleness") == 0 && gap > kLargeGapOnPolicy) {
      return Diagnosis{"logprob_gap",
                       fmt::format("The sampler and the learner disagree by {:.3g} in each token's "
                                   "log-prob, although they have the same weights.",
                                   gap),
                       "Set model.dtype to float32. If generation.sglang names the servers, check "
                       "that they run the same model without quantization."};
    }
    const double early = mean_of(trend_.first("logprob_gap"));
    const bool has_grown = gap > kLargeGrownGap && gap > 5 * early;
    const bool has_stalled = gap > kLargeGap && steps_ == LearningTrend::kWindow && !has_risen();
    if (!has_grown && !has_stalled) return std::nullopt;
    return Diagnosis{
        "logprob_gap",
        fmt::format("The log-prob gap between the sampler and the learner has grown {}to {:.3g}, "
                    "so the weights change too fast for the samples to keep up.",
                    has_grown ? fmt::format("from {:.3g} ", early) : "", gap),
        fmt::format("Lower train.lr, which is {}, or train.max_staleness, which is {}.",
                    setting("train.lr"), setting("train.max_staleness"))};
  }

  // The fall must exceed three standard errors, since the best of many scores is partly luck.
  [[nodiscard]] std::optional<Diagnosis> falling_held_out_reward() const {
    const EvalRow* best = best_evaluation("reward", 1);
    if (best == nullptr) return std::nullopt;
    const EvalRow& last = trend_.evaluations().back();
    const auto error = [](const EvalRow& row) {
      return metric_in(row, "reward_std") /
             std::sqrt(std::fmax(metric_in(row, "prompts"), metric_in(row, "episodes")));
    };
    const double highest = metric_in(*best, "reward");
    const double fall = highest - metric_in(last, "reward");
    const bool has_fallen =
        fall > 3 * std::hypot(error(*best), error(last)) && fall > 0.05 * std::abs(highest);
    if (!has_fallen) return std::nullopt;
    const bool is_overfitting = steps_ >= kFewSteps && has_risen();
    return Diagnosis{
        "held_out_falling",
        fmt::format("The held-out reward has fallen from {:.3g} at step {} to {:.3g} at step {}{}.",
                    highest, best->step.value, highest - fall, last.step.value,
                    is_overfitting ? ", although the training reward is above its start" : ""),
        fmt::format("Lower train.lr, which is {}.{}{}", setting("train.lr"),
                    is_overfitting
                        ? " If the model overfits or exploits the reward, which `sluice samples "
                          "--eval` may show, add to task.data or raise train.kl_coef."
                        : "",
                    way_back(*best))};
  }

  [[nodiscard]] std::optional<Diagnosis> rising_held_out_loss() const {
    const EvalRow* best = best_evaluation("loss", -1);
    if (best == nullptr) return std::nullopt;
    const EvalRow& last = trend_.evaluations().back();
    if (last.metrics.contains("reward") ||
        !(metric_in(last, "loss") > (1.1 * metric_in(*best, "loss")) + 0.01))
      return std::nullopt;
    return Diagnosis{
        "held_out_falling",
        fmt::format("The held-out loss has risen from {:.3g} at step {} to {:.3g} at step {}.",
                    metric_in(*best, "loss"), best->step.value, metric_in(last, "loss"),
                    last.step.value),
        fmt::format("Lower train.steps or train.lr, which is {}, or add to task.data.{}",
                    setting("train.lr"), way_back(*best))};
  }

  // Returns the evaluation with the highest `sign` times the metric, or null if none has it.
  [[nodiscard]] const EvalRow* best_evaluation(const char* metric, double sign) const {
    const auto score = [&](const EvalRow& row) {
      return std::fmax(sign * metric_in(row, metric), -INFINITY);
    };
    const auto best = std::ranges::max_element(trend_.evaluations(), {}, score);
    return best != trend_.evaluations().end() && std::isfinite(score(*best)) ? &*best : nullptr;
  }

  [[nodiscard]] const char* way_back(const EvalRow& best) const {
    const bool is_kept = best.step > Step{} && setting("checkpoint.keep_best") != "0";
    return is_kept ? " `sluice export --step best` writes the better model." : "";
  }

  const LearningTrend& trend_;
  const SettingTexts& settings_;
  // The number of recent steps, or 0 unless a language model is learning from rewards.
  std::size_t steps_;
};

}  // namespace

std::vector<Diagnosis> diagnose(const LearningTrend& trend, const SettingTexts& settings) {
  return Examination(trend, settings).run();
}

}  // namespace sluice
