#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/os/disk.h"
#include "runtime/wire/packet.h"
#include "trial/checkpoint.h"
#include "trial/checksums.h"

namespace sluice {

// A trial's checkpoints/. A folder there is named step-N only while all of it is on the disk.
class CheckpointStore {
 public:
  CheckpointStore(Disk& disk, fs::path folder) : disk_(disk), folder_(std::move(folder)) {}

  [[nodiscard]] std::vector<Step> steps() const;  // Newest first.
  [[nodiscard]] Step newest() const;              // Step 0 if there is none.
  [[nodiscard]] fs::path folder_of(Step step) const;

  // These throw Damaged. `rows` is the size of the trial's data.
  [[nodiscard]] Checkpoint read(Step step, std::int64_t rows) const;
  void check_tensors(Step step) const;

  // Where the learner writes the next one's tensors. A learner of an earlier recovery, which may
  // still be writing, has another place.
  [[nodiscard]] fs::path staging(Recovery recovery) const;
  void commit(const Checkpoint& checkpoint, Recovery recovery, Checksums tensors);

  void discard(Step step);
  fs::path set_aside(Step step, Recovery recovery);  // For the user to look at or remove.
  void sweep();  // Removes what saves and removals that were cut short have left.

 private:
  Disk& disk_;
  fs::path folder_;
};

}  // namespace sluice
