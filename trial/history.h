#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trial/checkpoint_store.h"
#include "trial/evaluations.h"
#include "trial/folder.h"
#include "trial/journal.h"
#include "trial/state.h"

namespace sluice {

// Keeps the journal and the checkpoints of one instant. The learner writes a step's tensors and the
// manager knows its place in the data; a checkpoint is committed once both have arrived here.
// Whatever writes may throw std::system_error, and then what is stored is intact.
class History {
 public:
  struct Limits {
    Step last_step;
    std::int64_t rows = 0;  // Of the data.
    int keep = 1;
    std::optional<Step> back_to{};  // The only checkpoint that this launch may begin from.
    int keep_best = 0;
    int eval_revision = 0;
  };

  History(Disk& disk, const TrialFolder& folder, const Limits& limits);

  // ---- Going back: begin_recovery, then propose until one loads, then rewind.

  Recovery begin_recovery();  // The number is on the disk before it is returned.
  // The newest checkpoint before `limit` whose manifest is whole, or the start if there never was
  // one. Adds to `damage` what is wrong with the newer ones.
  [[nodiscard]] std::optional<Checkpoint> propose(std::optional<Step> limit,
                                                  std::vector<std::string>& damage) const;
  Rewound rewind(const Checkpoint& checkpoint);  // Sets newer ones aside, and cuts the journal.

  // ---- Going on

  // Unless `checkpoint_follows`, the step can be checkpointed only until the next is recorded.
  void record(const StepRecord& step, const DataPosition& data, bool checkpoint_follows);
  void record(const LedgerRow& row) { journal_.record(row); }
  void record(const EvalRow& row);
  void tensors_written(Step step, const Checksums& checksums) { written_ = {step, checksums}; }
  [[nodiscard]] bool commit_if_whole();

  void keep_all() { limits_.keep = INT32_MAX; }
  [[nodiscard]] bool has_evaluated(Step step) const { return evaluations_.has(step); }
  [[nodiscard]] Step recorded() const { return recorded_; }
  [[nodiscard]] Step committed() const { return committed_; }
  // Whether committed() has been loaded or written since the launch, and so is known to be whole.
  [[nodiscard]] bool verified() const { return verified_; }

 private:
  struct Written {
    Step step;
    Checksums checksums;
  };

  void set_committed(Step step);
  void discard_the_rest();

  Disk& disk_;
  TrialFolder folder_;
  Limits limits_;
  Journal journal_;
  Evaluations evaluations_;
  CheckpointStore store_;
  TrialState state_;
  Step recorded_;
  Step committed_;
  bool verified_ = false;
  std::map<Step, Checkpoint> candidates_;  // The recorded steps whose tensors may yet arrive.
  // The newest of those, if only a stop can still make the learner write it.
  std::optional<Step> unplanned_;
  std::optional<Written> written_;
};

}  // namespace sluice
