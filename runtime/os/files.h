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
  File(const fs::path& path, int flags);  // As open(2), closed on exec.
  static File adopt(int descriptor, std::string name);
  static File in_memory(const std::string& name);  // Gone with its last user; has no path to leak.
  static File event_counter();                     // An eventfd that does not block.

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, kClosed)), name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t inode() const;
  void read_at(std::int64_t offset, std::span<char> bytes) const;  // All of them, or throws.
  [[nodiscard]] std::string read_from(std::int64_t offset) const;
  void write(std::span<const char> bytes) const;
  void sync() const;
  // As flock(2). False if another has the lock. Throws if the file system has no locks.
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

// In one step, so that no reader sees part of it. It is not synced.
void replace_file(const fs::path& path, std::span<const char> bytes);

// Reads a file that the user named, which may be a pipe. Throws UserError.
std::string read_file(const fs::path& path, std::int64_t max_bytes);

}  // namespace sluice
