#pragma once

#include <memory>
#include <optional>
#include <string>

#include "learner/jobs.h"
#include "trial/checkpoint_store.h"
#include "trial/snapshot.h"

namespace sluice {

// Coordinates a learner's checkpoints with its loads and updates, without depending on the type of
// its tensors. A snapshot is a checkpoint's content, which may point into the live tensors while it
// is written in the background.
class Checkpointer {
 public:
  Checkpointer(Disk& disk, const fs::path& folder) : disk_(disk), store_(disk, folder) {}

  // Call this before the tensors are replaced. Returns what is wrong with that step's checkpoint,
  // if anything. `meanwhile` is called often while the checkpoint is checked. Each of `ranks`
  // checks only its share of the files.
  [[nodiscard]] std::optional<std::string> before_load(
      Step step, const std::function<void()>& meanwhile = [] {}, int rank = 0, int ranks = 1);
  [[nodiscard]] fs::path folder_of(Step step) const { return store_.folder_of(step); }

  // Returns what Loaded::groups is to hold. Throws Damaged.
  [[nodiscard]] Frame read_groups(const LoadJob& job) const;

  // The caller fills the snapshot.
  [[nodiscard]] std::shared_ptr<Snapshot> new_snapshot(std::optional<Snapshot::Reader> reader = {});
  // Call this before an update changes the tensors, to copy what a snapshot has yet to write.
  // Returns the seconds that the copy took.
  double before_update();
  [[nodiscard]] Written write(const WriteJob& job) const;  // This may run on any thread.

 private:
  Disk& disk_;
  CheckpointStore store_;
  std::weak_ptr<Snapshot> snapshot_;
};

}  // namespace sluice
