// Writes a checkpoint's checksums.txt, and checks the checkpoint's files against it as they are
// read.

#include "trial/checksums.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

#include "runtime/base/checksum.h"

namespace sluice {
namespace {

std::string line_for(const std::string& name, const std::string& checksum) {
  return fmt::format("{}  {}\n", checksum, name);
}

// A lack of permission, memory or descriptors does not mean that the file is damaged.
void read_stored(const Disk& disk, const fs::path& file, const Disk::Reader& reader) {
  try {
    disk.read(file, reader);
  } catch (const std::system_error& error) {
    if (!disk.exists(file)) throw Damaged(file.string() + " is missing");
    for (const int number : {EIO, EISDIR, EBADMSG, EUCLEAN}) {
      if (error.code().value() == number) throw Damaged(error.what());
    }
    throw;
  }
}

}  // namespace

void write_checksums(Disk& disk, const fs::path& folder, const Checksums& checksums) {
  std::string text;
  for (const auto& [name, checksum] : checksums) text += line_for(name, checksum);
  disk.append(folder / kChecksumsFile, text);
  disk.sync(folder / kChecksumsFile);
}

void read_checked(const Disk& disk, const fs::path& folder, const std::string& name,
                  const Disk::Reader& reader) {
  std::string list;
  read_stored(disk, folder / kChecksumsFile,
              [&](auto piece) { list.append(piece.data(), piece.size()); });
  if (list.find(line_for(name, "")) == std::string::npos) {
    throw Damaged(fmt::format("{} does not list {}", (folder / kChecksumsFile).string(), name));
  }
  Checksum checksum;
  read_stored(disk, folder / name, [&](std::span<const char> piece) {
    checksum.add(piece);
    reader(piece);
  });
  if (list.find(line_for(name, checksum.text())) == std::string::npos) {
    throw Damaged(fmt::format("{} does not match its checksum: it was cut short or changed",
                              (folder / name).string()));
  }
}

}  // namespace sluice
