// Writes one learner rank's part of a checkpoint from the learner's own buffers, while training
// goes on. The ranks append to the same files in turn, and pass on the state of each file's
// checksum.

#include "trial/snapshot.h"

#include <algorithm>
#include <map>

#include "runtime/base/checksum.h"

namespace sluice {
namespace {

// A piece of this size stays in the CPU cache between the copy and the write.
constexpr std::size_t kCachedBytes = 1 << 20;

}  // namespace

bool is_well_formed(const RunningChecksums& running) {
  return std::ranges::all_of(running,
                             [](const auto& file) { return Checksum::is_state(file.second); });
}

Checksums conclude(const RunningChecksums& running) {
  Checksums checksums;
  for (const auto& [name, state] : running) checksums[name] = Checksum(state).text();
  return checksums;
}

void Snapshot::add(const std::string& file, const Frame& bytes) {
  for (std::span rest = bytes.span(); !rest.empty();) {
    const std::size_t size = std::min(rest.size(), kCachedBytes);
    pieces_.push_back({file, Frame(rest.first(size), bytes.owner())});
    rest = rest.subspan(size);
  }
}

RunningChecksums Snapshot::write(Disk& disk, const fs::path& folder, RunningChecksums so_far) {
  disk.make_folder(folder);
  std::map<std::string, Checksum> files;
  for (const auto& [name, state] : so_far) files.emplace(name, state);
  std::vector<char> buffer;
  while (const auto file = take(buffer)) {
    files[*file].add(buffer);
    disk.append(folder / *file, buffer);
  }
  for (const auto& [name, checksum] : files) {
    disk.sync(folder / name);
    so_far[name] = checksum.state();
  }
  return so_far;
}

// A piece without an owner points into a buffer that the next update will change, so it is copied
// first.
void Snapshot::copy_the_rest() {
  const std::scoped_lock lock(mutex_);
  for (Piece& piece : pieces_) {
    if (piece.bytes.owner()) continue;
    piece.bytes = Frame(std::vector(piece.bytes.begin(), piece.bytes.end()));
  }
}

void Snapshot::abandon() {
  const std::scoped_lock lock(mutex_);
  pieces_.clear();
}

std::optional<std::string> Snapshot::take(std::vector<char>& buffer) {
  const std::scoped_lock lock(mutex_);
  if (pieces_.empty()) return std::nullopt;
  Piece piece = std::move(pieces_.front());
  pieces_.pop_front();
  buffer.assign(piece.bytes.begin(), piece.bytes.end());
  return std::move(piece.file);
}

}  // namespace sluice
