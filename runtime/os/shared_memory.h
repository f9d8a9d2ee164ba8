#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "runtime/os/files.h"
#include "runtime/wire/array.h"
#include "runtime/wire/fields.h"

namespace sluice {

// Lets another process of this user, on this machine, find a publication.
struct SharedHandle {
  int pid = 0;
  int descriptor = 0;
  std::int64_t inode = 0;    // Descriptors are reused; this says whether it is still the same one.
  std::int64_t edition = 0;  // So is the memory.
  WIRE_FIELDS(pid, descriptor, inode, edition);
};

// Bytes in shared memory. No reader sees half of them or a change: each has a lock for as long as
// it has the bytes. They have no name, and go when the publisher and the last reader let go.
class Publication {
 public:
  explicit Publication(std::span<const char> bytes);
  [[nodiscard]] SharedHandle handle() const;

  void withdraw();  // Its handle then finds nothing. Whoever has the bytes keeps them.

  // Withdraws it and, unless a reader has it, publishes as many other bytes in the same memory,
  // with a new handle. Fresh pages would cost several times as much as the copy.
  [[nodiscard]] bool renew(std::span<const char> bytes);

 private:
  std::shared_ptr<File> file_;
  std::shared_ptr<char> memory_;
  std::int64_t edition_ = 0;
};

// Maps a publication without copying it. Empty if the publisher has withdrawn it or let it go.
std::optional<Frame> map_publication(const SharedHandle& handle);

}  // namespace sluice
