#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "runtime/os/files.h"
#include "runtime/wire/array.h"
#include "runtime/wire/fields.h"

namespace sluice {

// Lets another process of this user, on this machine, find a SharedMemorySegment, which is a block
// of bytes in shared memory.
struct SharedHandle {
  int pid = 0;
  int descriptor = 0;
  // The file's inode, which reveals whether the descriptor has been reused.
  std::int64_t inode = 0;
  // A counter that reveals whether the memory has been reused for other bytes.
  std::int64_t edition = 0;
  WIRE_FIELDS(pid, descriptor, inode, edition);
};

// Publishes bytes, such as weights, in shared memory. No reader sees a partial write or a change,
// because each reader holds a lock for as long as it has the bytes. The memory has no name, and is
// freed when the publisher and the last reader release it.
class SharedMemorySegment {
 public:
  // Write all of the bytes before anyone is given the handle.
  explicit SharedMemorySegment(std::size_t size);

  [[nodiscard]] SharedHandle handle() const;
  void write(std::size_t offset, std::span<const char> bytes);
  [[nodiscard]] std::span<char> memory();  // This is the other way to write the bytes.

  void withdraw();  // Invalidates the handle. Readers that already have the bytes keep them.
  // Withdraws the publication, and makes the memory writable again under a new handle. Returns
  // false if a reader still has the old bytes. Fresh pages would cost several times as much as the
  // writing.
  [[nodiscard]] bool renew();

 private:
  std::shared_ptr<File> file_;
  std::shared_ptr<char> memory_;
  std::int64_t edition_ = 0;
};

// Maps a publication without copying it. Returns nothing if the publisher has withdrawn or
// destroyed the publication.
std::optional<Frame> map_publication(const SharedHandle& handle);

}  // namespace sluice
