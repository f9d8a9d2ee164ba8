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

// Maps each file name to the state of its checksum over the parts that earlier ranks have written.
using RunningChecksums = std::map<std::string, std::string>;
bool is_well_formed(const RunningChecksums& running);
Checksums conclude(const RunningChecksums& running);

// One rank's part of a checkpoint's files, whose bytes are still in the learner's own buffers. One
// thread writes the bytes while another trains, and they are copied only if the next optimizer
// update comes before the writing ends.
class Snapshot {
 public:
  // Queues `bytes` for the end of `file`. Add everything before calling any other method. Bytes
  // that have an owner are never copied.
  void add(const std::string& file, const Frame& bytes);

  // Appends durably to the files in `folder`, and creates the folder and the files if they are
  // missing.
  RunningChecksums write(Disk& disk, const fs::path& folder, RunningChecksums so_far);

  // Copies the bytes that are not written yet. The learner may change its buffers once this
  // function or `abandon` has returned.
  void copy_the_rest();
  void abandon();  // Drops the unwritten bytes, which leaves the files unusable.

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
