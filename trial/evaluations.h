#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/disk.h"
#include "trial/records.h"

namespace sluice {

// A trial's eval.jsonl, which is made with its first row. A write that fails throws
// std::system_error.
class Evaluations {
 public:
  Evaluations(Disk& disk, fs::path file);

  void rewind(Step step);           // Cuts off the rows of later steps, and one that is torn.
  void record(const EvalRow& row);  // Durably.

  [[nodiscard]] bool has(Step step) const { return merits_.contains(step); }
  // Those of `steps` that have a reward, the best first. Of equals, the earlier comes first. A
  // policy must gain nothing by failing, so a failed sample counts as the lowest reward of any row,
  // or as 0 if that is lower. A row in which over a tenth have failed comes after every other.
  [[nodiscard]] std::vector<Step> ranked(std::vector<Step> steps) const;

 private:
  struct Merit {
    double reward;
    double lowest_reward;
    double failed_share;
  };

  static std::optional<Merit> merit_of(const std::string& line);
  std::int64_t read_up_to(Step last);  // Returns the length of those rows.

  Disk& disk_;
  fs::path file_;
  std::map<Step, std::optional<Merit>> merits_;
};

}  // namespace sluice
