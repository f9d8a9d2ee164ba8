#pragma once

#include <optional>
#include <string>

#include "runtime/os/files.h"
#include "trial/folder.h"

namespace sluice {

// Creates and returns the folder for a trial. If `trial` is empty, a new name is made from the date
// and time.
TrialFolder make_trial_folder(const std::string& experiment, const std::string& trial);

// The exclusive right to launch a trial, held as a lock on a file in its folder. A trial exists
// once it has its config.yaml; a claim that ends before then leaves nothing behind.
class TrialClaim {
 public:
  explicit TrialClaim(TrialFolder folder);  // Throws UserError if the trial is running.
  TrialClaim(const TrialClaim&) = delete;
  TrialClaim& operator=(const TrialClaim&) = delete;
  ~TrialClaim();

  [[nodiscard]] const TrialFolder& folder() const { return folder_; }
  [[nodiscard]] bool has_moved() const;  // Returns whether the folder has been renamed or removed.
  // Returns where the folder is now, if it still exists.
  [[nodiscard]] std::optional<TrialFolder> present_folder() const;

 private:
  TrialFolder folder_;
  File lock_;
};

// Returns the process that holds the claim, as "process 12 on host". The query never blocks a
// launcher.
std::optional<std::string> launcher_of(const TrialFolder& folder);

}  // namespace sluice
