#pragma once

#include <map>
#include <string>
#include <vector>

#include "trial/folder.h"

namespace sluice {

// Builds the page that `sluice report` writes.

struct ReportedTrial {
  TrialFolder folder;
  std::string state;
  std::string cause;  // The cause of a failure, if any.
  // The config values by key. An unset value is an empty string.
  std::map<std::string, std::string> settings{};
};

// Returns one self-contained HTML page, with no scripts or links. The trials may still be running.
std::string report_page(const std::vector<ReportedTrial>& trials);

}  // namespace sluice
