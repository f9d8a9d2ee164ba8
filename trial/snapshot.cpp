// Writes one learner rank's share of a checkpoint from the learner's own buffers, while training
// goes on. The ranks append to the same files in turn, and pass on the state of each file's
// checksum.

#include "trial/snapshot.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "runtime/base/checksum.h"

namespace sluice {
namespace {

// A piece of this size stays in the CPU cache between the copy and the write.
constexpr std::size_t kCachedBytes = 1 << 20;

void copy_on_host(std::span<const char> from, char* to) { std::ranges::copy(from, to); }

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

Snapshot::Snapshot(std::optional<Reader> reader)
    : reader_(std::move(reader).value_or(Reader{copy_on_host, kCachedBytes})) {}

void Snapshot::add(const std::string& file, const Frame& bytes) {
  for (std::span rest = bytes.span(); !rest.empty();) {
    const std::size_t size = std::min(rest.size(), reader_.piece_bytes);
    parts_.back().push_back({file, Frame(rest.first(size), bytes.owner())});
    rest = rest.subspan(size);
  }
}

RunningChecksums Snapshot::write_part(Disk& disk, const fs::path& folder, RunningChecksums so_far) {
  disk.make_folder(folder);
  std::map<std::string, Checksum> files;
  for (const auto& [name, state] : so_far) files.emplace(name, state);
  std::vector<char> buffer;
  while (const auto file = take(buffer)) {
    files[*file].add(buffer);
    disk.append(folder / *file, buffer);
  }
  ++parts_written_;
  for (const auto& [name, checksum] : files) {
    if (parts_written_ == parts_.size()) disk.sync(folder / name);
    so_far[name] = checksum.state();
  }
  return so_far;
}

// A piece without an owner points into a buffer that the next update will change, so it is copied
// first.
void Snapshot::copy_the_rest() {
  const std::scoped_lock lock(mutex_);
  for (Piece& piece : parts_ | std::views::join) {
    if (piece.bytes.owner()) continue;
    std::vector<char> copy(piece.bytes.size());
    reader_.copy(piece.bytes.span(), copy.data());
    piece.bytes = Frame(std::move(copy));
  }
}

void Snapshot::abandon() {
  const std::scoped_lock lock(mutex_);
  for (auto& pieces : parts_) pieces.clear();
}

std::optional<std::string> Snapshot::take(std::vector<char>& buffer) {
  const std::scoped_lock lock(mutex_);
  std::deque<Piece>& pieces = parts_.at(parts_written_);
  if (pieces.empty()) return std::nullopt;
  Piece piece = std::move(pieces.front());
  pieces.pop_front();
  buffer.resize(piece.bytes.size());
  piece.bytes.owner() ? copy_on_host(piece.bytes.span(), buffer.data())
                      : reader_.copy(piece.bytes.span(), buffer.data());
  return std::move(piece.file);
}

}  // namespace sluice
