#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/host_protocol.h"
#include "runtime/os/files.h"

namespace sluice {

// Reads what has been appended to a folder's logs, so that an agent can forward them to the trial.
class LogTails {
 public:
  explicit LogTails(fs::path folder) : folder_(std::move(folder)) {}

  // Each call returns little enough that sending it never delays a heartbeat. Later calls return
  // the rest.
  [[nodiscard]] std::vector<LogText> take();

 private:
  fs::path folder_;
  std::map<std::string, std::int64_t> taken_;
};

}  // namespace sluice
