#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/disk.h"
#include "trial/checkpoint.h"
#include "trial/records.h"

namespace sluice {

// Returns the step of a row from any journal file, or step 0 if Sluice did not write the row.
Step step_of(std::string_view row);

// The result of returning a trial's files to a checkpoint.
struct Rewound {
  Step from;  // The last step that the journal had.
  // The files that had fewer rows than the checkpoint records, which only an outside edit can
  // cause.
  std::vector<std::string> too_short{};
  std::vector<std::string> set_aside{};  // The new names of newer checkpoints.
};

// Writes a trial's journal, which is the files metrics.jsonl, ledger.jsonl (the outcome of each
// prompt) and samples.jsonl. A write that fails throws std::system_error, and leaves no partial
// row.
class Journal {
 public:
  Journal(Disk& disk, const fs::path& folder);

  // Removes the rows that came after the checkpoint. Call this before recording anything.
  Rewound rewind(const Checkpoint& checkpoint);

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
