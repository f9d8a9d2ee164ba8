// Counts consecutive failures of each kind, so that a trial that makes no progress stops with a
// reason.

#include "actors/manager/failure_streaks.h"

#include <fmt/format.h>

namespace sluice {
namespace {

constexpr int kMaxStepsNotFinite = 3;
constexpr std::size_t kReasonsKept = 5;

}  // namespace

void FailureStreaks::group_untrained(Outcome outcome, const std::string& reason) {
  expiring_since_.reset();
  Streak& streak = outcome == Outcome::kFailed ? failed_ : filtered_;
  ++streak.length;
  const bool kept = streak.reasons.size() < kReasonsKept || streak.reasons.contains(reason);
  ++streak.reasons[kept ? reason : "other reasons"];
}

void FailureStreaks::group_done() {
  failed_ = filtered_ = {};
  expiring_since_.reset();
}

void FailureStreaks::lease_expired(const std::string& holder, const std::string& peer,
                                   Instant now) {
  constexpr int kMaxRounds = 10;
  if (!expiring_since_) expiring_since_ = now;
  if (now - *expiring_since_ < kMaxRounds * heartbeat_) return;
  cut_off_ = fmt::format(
      "for {} times deadlines.heartbeat, leases have only expired. Can the hosts of {} and {} "
      "reach each other?",
      kMaxRounds, holder, peer);
}

std::optional<std::string> FailureStreaks::reason_to_stop() const {
  if (cut_off_) return cut_off_;
  if (steps_not_finite_ >= kMaxStepsNotFinite) {
    return fmt::format(
        "the gradient was not finite {} times in a row, and none of those steps was applied. "
        "Lower train.lr or train.kl_coef, or set model.dtype=float32",
        steps_not_finite_);
  }
  if (failed_.length >= gate_.max_failed_in_a_row) {
    return failed_.describe("failed", "train.max_failed_in_a_row");
  }
  if (filtered_.length >= gate_.max_filtered_in_a_row) {
    return filtered_.describe("were filtered", "train.max_filtered_in_a_row");
  }
  return std::nullopt;
}

std::string FailureStreaks::Streak::describe(const char* what, const char* key) const {
  std::string text = fmt::format("{} groups in a row {} ({}):", length, what, key);
  for (const auto& [reason, count] : reasons) text += fmt::format("\n  {} x {}", count, reason);
  return text;
}

}  // namespace sluice
