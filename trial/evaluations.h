#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/os/disk.h"
#include "trial/records.h"

namespace sluice {

// A trial's eval.jsonl, which is made with its first row. A write that fails throws
// std::system_error.
//
// A resume that changes the reward or the held-out data begins a new revision. Scores are compared
// only within one revision.
class Evaluations {
 public:
  Evaluations(Disk& disk, fs::path file, int revision);

  void rewind(Step step);    // Cuts off the rows of later steps, and one that is torn.
  void record(EvalRow row);  // Durably.

  [[nodiscard]] bool has(Step step) const { return scores_.contains(step); }
  // Those of `steps` that have a reward in that revision, the best first. Of equals, the earlier
  // comes first. A policy must gain nothing by failing, so a failed sample counts as the lowest
  // reward of any row, or as 0 if that is lower. A row in which over a tenth have failed comes
  // after every other.
  [[nodiscard]] std::vector<Step> ranked(std::vector<Step> steps, int revision) const;
  [[nodiscard]] std::set<int> revisions() const;    // Those that have a row with a reward.
  [[nodiscard]] double reward_of(Step step) const;  // Of one that is ranked.

 private:
  struct HeldOutScore {
    double reward;
    double lowest_reward;
    double failed_share;
    int revision;
  };

  static std::optional<HeldOutScore> score_of(const std::string& line);
  std::int64_t read_up_to(Step last);  // Returns the length of those rows.

  Disk& disk_;
  fs::path file_;
  int revision_;  // Of the rows that are recorded.
  std::map<Step, std::optional<HeldOutScore>> scores_;
};

}  // namespace sluice
