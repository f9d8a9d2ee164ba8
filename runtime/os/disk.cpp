// Implements the Disk interface on the real file system, and the durable replacement of a file.

#include "runtime/os/disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace sluice {
namespace {

constexpr std::int64_t kPieceBytes = 1 << 20;

class RealDisk final : public Disk {
 public:
  [[nodiscard]] bool exists(const fs::path& path) const override { return fs::exists(path); }

  [[nodiscard]] std::vector<std::string> list(const fs::path& folder) const override {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder))
      names.push_back(entry.path().filename());
    return names;
  }

  void read(const fs::path& file, const Reader& reader) const override {
    const File source(file, O_RDONLY);
    const std::int64_t size = source.size();
    std::vector<char> piece;
    for (std::int64_t offset = 0; offset < size; offset += kPieceBytes) {
      piece.resize(std::min(kPieceBytes, size - offset));
      source.read_at(offset, piece);
      reader(piece);
    }
  }

  void make_folder(const fs::path& folder) override { fs::create_directory(folder); }

  void append(const fs::path& file, std::span<const char> bytes) override {
    const File target(file, O_WRONLY | O_CREAT | O_APPEND);
    const std::int64_t size = target.size();
    try {
      target.write(bytes);
    } catch (const std::system_error&) {
      // A failed append is undone, so that the file does not end in a partial record.
      [[maybe_unused]] const int best_effort = ::ftruncate(target.descriptor(), size);
      throw;
    }
  }

  void truncate(const fs::path& file, std::int64_t size) override { fs::resize_file(file, size); }
  void rename(const fs::path& from, const fs::path& to) override { fs::rename(from, to); }
  void remove(const fs::path& path) override { fs::remove_all(path); }
  void sync(const fs::path& path) override { File(path, O_RDONLY).sync(); }
};

}  // namespace

std::string Disk::read_all(const fs::path& file) const {
  std::string text;
  read(file, [&](std::span<const char> piece) { text.append(piece.data(), piece.size()); });
  return text;
}

void Disk::replace(const fs::path& file, std::span<const char> bytes) {
  const fs::path partial = file.string() + ".partial";
  remove(partial);
  append(partial, bytes);
  sync(partial);
  rename(partial, file);
  sync(file.parent_path());
}

Disk& real_disk() {
  static RealDisk disk;
  return disk;
}

}  // namespace sluice
