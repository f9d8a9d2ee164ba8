#pragma once

#include <string>
#include <vector>

#include "runtime/config/config_writer.h"
#include "trial/folder.h"
#include "watch/diagnosis.h"

namespace sluice {

// Builds the page that `sluice report` writes.

struct ReportedTrial {
  TrialFolder folder;
  std::string state;
  std::string cause;        // The cause of a failure, if any.
  SettingTexts settings{};  // These two are empty if the trial is damaged.
  SettingTexts defaults{};
  std::vector<Diagnosis> diagnoses{};
};

// Returns one self-contained HTML page, with no scripts or links. The trials may still be running.
std::string report_page(const std::vector<ReportedTrial>& trials);

}  // namespace sluice
