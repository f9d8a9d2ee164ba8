#pragma once

#include <deque>
#include <functional>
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

// One rank's share of a checkpoint's files, whose bytes are still in the learner's own buffers. One
// thread writes the bytes while another trains, and they are copied only if the next optimizer
// update comes before the writing ends. The share is a series of parts, between which the other
// ranks write theirs.
class Snapshot {
 public:
  // Says how to read the learner's buffers, which may be on a GPU.
  struct Reader {
    std::function<void(std::span<const char>, char*)> copy;
    std::size_t piece_bytes;
  };

  explicit Snapshot(std::optional<Reader> reader = {});

  // Add every part before calling any other method. `add` queues `bytes` for the end of `file`, in
  // the latest part. Bytes that have an owner must be on the host, and are never copied.
  void begin_part() { parts_.emplace_back(); }
  void add(const std::string& file, const Frame& bytes);

  // Appends the next part to the files in `folder`, and creates the folder and the files if they
  // are missing. The files are durable once the last part is written.
  RunningChecksums write_part(Disk& disk, const fs::path& folder, RunningChecksums so_far);

  // Copies the bytes that are not written yet. The learner may change its buffers once this
  // function or `abandon` has returned.
  void copy_the_rest();
  void abandon();  // Drops the unwritten bytes, which leaves the files unusable.

 private:
  struct Piece {
    std::string file;
    Frame bytes;
  };

  // Moves the next piece of the current part into `buffer`, and returns its file.
  std::optional<std::string> take(std::vector<char>& buffer);

  Reader reader_;
  std::mutex mutex_;
  std::vector<std::deque<Piece>> parts_;
  std::size_t parts_written_ = 0;
};

}  // namespace sluice
