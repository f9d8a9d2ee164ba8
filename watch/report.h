#pragma once

#include <map>
#include <string>
#include <vector>

#include "trial/folder.h"

namespace sluice {

struct ReportedTrial {
  TrialFolder folder;
  std::string state;
  std::string cause;                              // Of a failure.
  std::map<std::string, std::string> settings{};  // By key. One that is unset is empty.
};

// One HTML page, with no script and no link to anything else. A trial may be running.
std::string report_page(const std::vector<ReportedTrial>& trials);

}  // namespace sluice
