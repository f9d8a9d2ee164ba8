#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/os/disk.h"
#include "runtime/wire/packet.h"
#include "trial/checkpoint.h"
#include "trial/checksums.h"

namespace sluice {

// Manages a trial's checkpoints/ folder. A checkpoint is committed by renaming it to step-N, and
// has that name only while all its files are on disk.
class CheckpointStore {
 public:
  CheckpointStore(Disk& disk, fs::path folder) : disk_(disk), folder_(std::move(folder)) {}

  [[nodiscard]] std::vector<Step> steps() const;  // Returns the committed steps, newest first.
  [[nodiscard]] Step newest() const;              // Returns step 0 if there is no checkpoint.
  [[nodiscard]] fs::path folder_of(Step step) const;

  // These two functions throw Damaged. `rows` is the number of rows in the trial's data.
  [[nodiscard]] Checkpoint read(Step step, std::int64_t rows) const;
  // `meanwhile` is called often during the work, which `ranks` callers may divide between them.
  void check_tensors(
      Step step, const std::function<void()>& meanwhile = [] {}, int rank = 0, int ranks = 1) const;

  // Returns the folder in which the learner writes the next checkpoint's tensors. Each recovery (a
  // return to a checkpoint) has its own folder, because an earlier learner may still be writing.
  [[nodiscard]] fs::path staging(Recovery recovery) const;
  void commit(const Checkpoint& checkpoint, Recovery recovery, Checksums tensors);

  void discard(Step step);
  // Renames a checkpoint, for the user to inspect or remove. Returns the new path.
  fs::path set_aside(Step step, Recovery recovery);
  void sweep();  // Removes the leftovers of interrupted saves and removals.

 private:
  Disk& disk_;
  fs::path folder_;
};

}  // namespace sluice
