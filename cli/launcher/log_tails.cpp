// Reads the new part of each log in a folder, so that an agent can forward it to the launcher.

#include "cli/launcher/log_tails.h"

#include <fcntl.h>

#include <algorithm>

namespace sluice {

std::vector<LogText> LogTails::take() {
  constexpr std::int64_t kBytesInAll = 256 << 10;
  // The logs share a budget for each call, so that sending them does not delay a heartbeat.
  const std::int64_t share = kBytesInAll / (std::ssize(taken_) + 1);
  std::vector<LogText> texts;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string actor = entry.path().stem();
    std::int64_t& taken = taken_[actor];
    const std::int64_t more = static_cast<std::int64_t>(entry.file_size()) - taken;
    if (more <= 0) continue;
    std::vector<char> text(std::min(more, share));
    File(entry, O_RDONLY).read_at(taken, text);
    taken += std::ssize(text);
    texts.push_back({actor, std::move(text)});
  }
  return texts;
}

}  // namespace sluice
