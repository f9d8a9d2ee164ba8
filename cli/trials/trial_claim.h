#pragma once

#include <optional>
#include <string>

#include "runtime/os/files.h"
#include "trial/folder.h"

namespace sluice {

// The folder for a trial of this name. With no `trial`, it has a new name from the date and time.
TrialFolder make_trial_folder(const std::string& experiment, const std::string& trial);

// The sole right to launch a trial. A trial exists once it has its config.yaml; if the claim ends
// before that, it leaves nothing behind.
class TrialClaim {
 public:
  explicit TrialClaim(TrialFolder folder);  // Throws UserError if the trial is running.
  TrialClaim(const TrialClaim&) = delete;
  TrialClaim& operator=(const TrialClaim&) = delete;
  ~TrialClaim();

  [[nodiscard]] const TrialFolder& folder() const { return folder_; }
  [[nodiscard]] bool has_moved() const;  // Whether the folder has been renamed or removed.
  [[nodiscard]] std::optional<TrialFolder> present_folder() const;  // Where it is now, if anywhere.

 private:
  TrialFolder folder_;
  File lock_;
};

// Who has the claim now, as "process 12 on host". Asking never gets in a launcher's way.
std::optional<std::string> launcher_of(const TrialFolder& folder);

}  // namespace sluice
