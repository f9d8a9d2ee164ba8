#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/os/files.h"

namespace sluice {

// A file system, for code whose order of writes must survive a power cut: the simulator has one
// that loses whatever was not synced. Failures throw std::system_error, naming the file.
class Disk {
 public:
  using Reader = std::function<void(std::span<const char>)>;

  virtual ~Disk() = default;

  [[nodiscard]] virtual bool exists(const fs::path& path) const = 0;
  [[nodiscard]] virtual std::vector<std::string> list(const fs::path& folder) const = 0;
  virtual void read(const fs::path& file, const Reader& reader) const = 0;  // Piece by piece.

  virtual void make_folder(const fs::path& folder) = 0;
  // Creates the file if need be. If it fails, the file is as long as before.
  virtual void append(const fs::path& file, std::span<const char> bytes) = 0;
  virtual void truncate(const fs::path& file, std::int64_t size) = 0;
  virtual void rename(const fs::path& from, const fs::path& to) = 0;  // Within one folder.
  virtual void remove(const fs::path& path) = 0;  // With all that is in it, if it exists.
  virtual void sync(const fs::path& path) = 0;    // A file's bytes, or the names in a folder.

  [[nodiscard]] std::string read_all(const fs::path& file) const;
  void replace(const fs::path& file, std::span<const char> bytes);  // Durably and in one step.
};

Disk& real_disk();

}  // namespace sluice
