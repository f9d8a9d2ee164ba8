#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/os/disk.h"
#include "runtime/wire/array.h"
#include "trial/checksums.h"

namespace sluice {

// By file name, the state of its checksum after the ranks that have written their part of it.
using RunningChecksums = std::map<std::string, std::string>;
bool is_well_formed(const RunningChecksums& running);
Checksums conclude(const RunningChecksums& running);

// One rank's part of files to be, whose bytes are still where the learner keeps them. One thread
// writes them while another trains, and nothing is copied unless the next update comes before the
// writing ends.
class Snapshot {
 public:
  // To its end. Call it before any of the others. Bytes that have an owner are never copied.
  void add(const std::string& file, const Frame& bytes);

  // Appends to the files in `folder`, durably, making what is missing.
  RunningChecksums write(Disk& disk, const fs::path& folder, RunningChecksums so_far);

  // Once one of these has returned, the bytes may change.
  void copy_the_rest();
  void abandon();  // What is written is then of no use.

 private:
  struct Piece {
    std::string file;
    Frame bytes;
  };

  // Moves the next piece into `buffer`, and returns its file.
  std::optional<std::string> take(std::vector<char>& buffer);

  std::mutex mutex_;
  std::deque<Piece> pieces_;
};

}  // namespace sluice
