#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/disk.h"
#include "trial/checkpoint.h"
#include "trial/records.h"

namespace sluice {

// The step of a row of any of the journal's files; step 0 if it is no row of ours.
Step step_of(std::string_view row);

struct Rewound {
  Step from;  // The last step that the journal had.
  // The files that had fewer rows than they should, which only someone else's edit brings about.
  std::vector<std::string> too_short{};
  std::vector<std::string> set_aside{};  // The new names of newer checkpoints.
};

// A trial's metrics.jsonl, ledger.jsonl and samples.jsonl. A write that fails throws
// std::system_error, and leaves no part of a row.
class Journal {
 public:
  Journal(Disk& disk, const fs::path& folder);

  Rewound rewind(const Checkpoint& checkpoint);  // Cuts off what came after it. Call it first.

  void record(const StepRecord& step);
  void record(const LedgerRow& row);

  [[nodiscard]] JournalLength length() const {
    return {ledger_.rows, metrics_.rows, samples_.rows};
  }
  void sync();

 private:
  struct Table {
    fs::path file;
    std::int64_t rows = 0;
  };

  Step cut(Table& table, std::int64_t rows, Step step);
  void append(Table& table, const std::string& lines);

  Disk& disk_;
  Table metrics_;
  Table ledger_;
  Table samples_;
};

}  // namespace sluice
