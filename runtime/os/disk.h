#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/os/files.h"

namespace sluice {

// A file system interface for code whose order of writes must survive a power cut. The simulator's
// implementation loses whatever was not synced. Failures throw std::system_error, naming the file.
class Disk {
 public:
  using Reader = std::function<void(std::span<const char>)>;

  virtual ~Disk() = default;

  [[nodiscard]] virtual bool exists(const fs::path& path) const = 0;
  [[nodiscard]] virtual std::vector<std::string> list(const fs::path& folder) const = 0;
  // Passes the file's bytes to `reader` piece by piece.
  virtual void read(const fs::path& file, const Reader& reader) const = 0;

  virtual void make_folder(const fs::path& folder) = 0;
  // Creates the file if necessary. After a failure, the file has its previous length.
  virtual void append(const fs::path& file, std::span<const char> bytes) = 0;
  virtual void truncate(const fs::path& file, std::int64_t size) = 0;
  // Both paths must be in the same folder.
  virtual void rename(const fs::path& from, const fs::path& to) = 0;
  virtual void remove(const fs::path& path) = 0;  // Removes the path recursively, if it exists.
  // Makes a file's bytes, or the names in a folder, durable.
  virtual void sync(const fs::path& path) = 0;

  [[nodiscard]] std::string read_all(const fs::path& file) const;
  // Replaces the file atomically and durably.
  void replace(const fs::path& file, std::span<const char> bytes);
};

Disk& real_disk();

}  // namespace sluice
