#pragma once

#include <memory>
#include <optional>
#include <string>

#include "learner/jobs.h"
#include "trial/checkpoint_store.h"
#include "trial/snapshot.h"

namespace sluice {

// What a learner's engine does about checkpoints, whatever its tensors are made of.
class Checkpointer {
 public:
  Checkpointer(Disk& disk, const fs::path& folder) : disk_(disk), store_(disk, folder) {}

  // Call before the tensors are replaced. Returns what is wrong with that step's, if anything.
  [[nodiscard]] std::optional<std::string> before_load(Step step);
  [[nodiscard]] fs::path folder_of(Step step) const { return store_.folder_of(step); }

  [[nodiscard]] std::shared_ptr<Snapshot> new_snapshot();  // For the caller to fill.
  double before_update();                                  // Returns the seconds that it took.
  [[nodiscard]] Written write(const WriteJob& job) const;  // On any thread.

 private:
  Disk& disk_;
  CheckpointStore store_;
  std::weak_ptr<Snapshot> snapshot_;
};

}  // namespace sluice
