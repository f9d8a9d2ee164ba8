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

// Keeps a trial's checkpoints consistent with its journal, which is the files metrics.jsonl,
// ledger.jsonl and samples.jsonl. The learner writes a step's tensors, and the manager reports the
// step's position in the data. A checkpoint is committed once both have arrived here. Any call that
// writes may throw std::system_error, which leaves the stored data intact.
class History {
 public:
  struct Limits {
    Step last_step;
    std::int64_t rows = 0;  // The number of rows in the training data.
    int keep = 1;
    std::optional<Step> back_to{};  // The only checkpoint that this launch may begin from.
    int keep_best = 0;
    int eval_revision = 0;
  };

  History(Disk& disk, const TrialFolder& folder, const Limits& limits);

  // To return to a checkpoint, call `begin_recovery`, then `propose` until a checkpoint loads, and
  // then `rewind`.

  Recovery begin_recovery();  // The recovery's number is on disk before it is returned.
  // Returns the newest checkpoint before `limit` whose manifest is intact, or the start if the
  // trial never had a checkpoint. Adds the faults of newer checkpoints to `damage`.
  [[nodiscard]] std::optional<Checkpoint> propose(std::optional<Step> limit,
                                                  std::vector<std::string>& damage) const;
  // Sets newer checkpoints aside, and truncates the journal.
  Rewound rewind(const Checkpoint& checkpoint);

  // Records a finished step. Unless `checkpoint_follows`, the step can be checkpointed only until
  // the next step is recorded.
  void record(const StepRecord& step, const DataPosition& data, bool checkpoint_follows);
  void record(const LedgerRow& row) { journal_.record(row); }
  // Record an evaluation's samples before its row. Until then, a rewind removes them.
  void record(Step evaluated, PromptId prompt, const std::vector<ShownSample>& samples);
  EvalRow record(const EvalRow& row);  // Returns the row as it is stored.
  void tensors_written(Step step, const Checksums& checksums) { written_ = {step, checksums}; }
  [[nodiscard]] bool commit_if_whole();

  void keep_all() { limits_.keep = INT32_MAX; }
  [[nodiscard]] bool has_evaluated(Step step) const { return evaluations_.has(step); }
  [[nodiscard]] Step recorded() const { return recorded_; }
  [[nodiscard]] Step committed() const { return committed_; }
  // Returns whether committed() has been loaded or written since the launch, and so is known to be
  // intact.
  [[nodiscard]] bool verified() const { return verified_; }

 private:
  struct Written {
    Step step;
    Checksums checksums;
  };

  void set_committed(Step step);
  void discard_the_rest();
  void discard_samples_without_a_score();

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
  // The newest candidate, if only a stop can still make the learner write its tensors.
  std::optional<Step> unplanned_;
  std::optional<Written> written_;
};

}  // namespace sluice
