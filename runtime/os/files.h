#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "runtime/base/clock.h"

namespace sluice {

namespace fs = std::filesystem;

// Owns a file descriptor. Failures throw std::system_error with the file's name.
class File {
 public:
  File(const fs::path& path, int flags);  // Opens the file as open(2) does, with O_CLOEXEC.
  static File adopt(int descriptor, std::string name);
  // Creates a file that has no path to leak, and disappears with its last user.
  static File in_memory(const std::string& name);
  static File event_counter();  // Creates a non-blocking eventfd.

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, kClosed)), name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t inode() const;
  // Fills all of `bytes`, or throws.
  void read_at(std::int64_t offset, std::span<char> bytes) const;
  [[nodiscard]] std::string read_from(std::int64_t offset) const;
  void write(std::span<const char> bytes) const;
  void sync() const;
  // Locks the file as flock(2) does. Returns false if the lock is held elsewhere. Throws if the
  // file system has no locks.
  [[nodiscard]] bool try_lock(int how) const;

 private:
  static constexpr int kClosed = -1;
  File() = default;
  int descriptor_ = kClosed;
  std::string name_;
};

std::pair<File, File> connected_sockets();

bool is_readable_within(Duration time, int descriptor);
inline bool is_readable_within(Duration time, const File& file) {
  return is_readable_within(time, file.descriptor());
}

// Replaces a file atomically, so that no reader sees part of the new content. The file is not
// synced.
void replace_file(const fs::path& path, std::span<const char> bytes);

// Reads a file that the user named, which may be a pipe. Throws UserError.
std::string read_file(const fs::path& path, std::int64_t max_bytes);

}  // namespace sluice
