#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "actors/protocol/host_protocol.h"
#include "runtime/os/files.h"

namespace sluice {

// Reads what is added to a folder's logs.
class LogTails {
 public:
  explicit LogTails(fs::path folder) : folder_(std::move(folder)) {}

  // So little that it never holds a heartbeat up. The rest comes with later calls.
  [[nodiscard]] std::vector<LogText> take();

 private:
  fs::path folder_;
  std::map<std::string, std::int64_t> taken_;
};

}  // namespace sluice
