#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/os/disk.h"
#include "trial/records.h"

namespace sluice {

// Records and ranks the held-out scores in a trial's eval.jsonl. The file is created with its first
// row. A write that fails throws std::system_error.
//
// A resume that changes the reward or the held-out data begins a new revision. Scores are compared
// only within one revision. A row of SFT that has no reward counts minus its loss as one.
class Evaluations {
 public:
  Evaluations(Disk& disk, fs::path file, int revision);

  void rewind(Step step);  // Removes the rows of later steps, and any partly written row.
  // Appends the row and syncs the file. Returns the row as it is stored, with its revision.
  EvalRow record(EvalRow row);

  [[nodiscard]] bool has(Step step) const { return scores_.contains(step); }
  // Returns the `steps` that have a reward in `revision`, best first. In a tie, the earlier step
  // comes first. A policy must gain nothing by failing, so a failed sample counts as the lowest
  // reward of any row, or as 0 if that is lower. A row in which over a tenth of the samples failed
  // comes after every other row.
  [[nodiscard]] std::vector<Step> ranked(std::vector<Step> steps, int revision) const;
  // Returns the revisions that have a row with a reward.
  [[nodiscard]] std::set<int> revisions() const;
  [[nodiscard]] double reward_of(Step step) const;  // `step` must be a step that `ranked` returned.

 private:
  struct HeldOutScore {
    double reward;
    double lowest_reward;
    double failed_share;
    int revision;
  };

  static std::optional<HeldOutScore> score_of(const std::string& line);
  // Loads the rows up to `last`, and returns their size in bytes.
  std::int64_t read_up_to(Step last);

  Disk& disk_;
  fs::path file_;
  int revision_;  // The revision that new rows are recorded under.
  std::map<Step, std::optional<HeldOutScore>> scores_;
};

}  // namespace sluice
