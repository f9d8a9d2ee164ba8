// Implements the folder that maps each actor's name to its address, with a file for each name. Each
// entry is replaced by a rename, so no reader sees half an address.

#include "runtime/actor/directory.h"

#include <fcntl.h>

#include <string_view>

#include "runtime/actor/sockets.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

constexpr std::string_view kVia = "via ";
constexpr std::string_view kOneChange = ".";

}  // namespace

void Directory::assign(const std::string& name) const { write(name, new_local_address()); }

void Directory::forward(const std::string& name, const std::string& relay) const {
  write(name, std::string(kVia) + relay);
}

void Directory::remove(const std::string& name) const {
  fs::remove(folder_ / name);
  changes().write(kOneChange);
}

std::optional<Directory::Entry> Directory::find(const std::string& name) const {
  const bool is_file_name =
      !name.empty() && name[0] != '.' && name.find_first_of({"/\0", 2}) == std::string::npos;
  const int file = is_file_name ? ::open((folder_ / name).c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return std::nullopt;
  const std::string text = File::adopt(file, folder_ / name).read_from(0);
  if (text.starts_with(kVia)) return Entry{text.substr(kVia.size()), true};
  return Entry{text};
}

std::string Directory::address_of(const std::string& name) const {
  if (const auto entry = find(name)) return entry->address;
  throw_errno("read " + (folder_ / name).string());
}

// This file grows by one byte with each change, so its size tells a reader when to look again.
File Directory::changes() const {
  return {folder_.string() + ".changes", O_WRONLY | O_CREAT | O_APPEND};
}

void Directory::write(const std::string& name, const std::string& text) const {
  fs::create_directory(folder_);
  const fs::path partial = folder_.string() + "." + name;
  File(partial, O_WRONLY | O_CREAT | O_TRUNC).write(text);
  fs::rename(partial, folder_ / name);
  changes().write(kOneChange);
}

}  // namespace sluice
