#pragma once

#include <string>

#include "cli/launcher/prepare.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/scratch.h"
#include "cli/trials/trial_claim.h"
#include "runtime/os/process.h"
#include "trial/folder.h"

namespace sluice {

// A trial of zero steps in a scratch folder, which only evaluates its starting model. `sluice eval`
// and `sluice serve` are such trials, so they place, watch and replace their actors as a run does.
class ScratchTrial {
 public:
  ScratchTrial();

  // Returns whether this checkpoint of `source` needs the weights that `source` started from.
  static bool reads_starting_model(const TrialFolder& source, const std::string& step);

  // Call one of these two. They start from the checkpoint that `--step` names, or from model.path.
  Prepared prepare_checkpoint(const TrialFolder& source, const std::string& step, Config config,
                              Preparation what);
  Prepared prepare_model(Config config, Preparation what);
  Termination run(Prepared& prepared);

  [[nodiscard]] const TrialFolder& folder() const { return claim_.folder(); }

 private:
  StopRequests stop_;
  Scratch scratch_;
  OrphanReaper reaper_;
  TrialClaim claim_;
};

}  // namespace sluice
