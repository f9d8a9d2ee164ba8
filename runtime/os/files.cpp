// Implements File, which owns a file descriptor, and helpers that read or replace a whole file.

#include "runtime/os/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

struct stat status_of(int descriptor, const std::string& name) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) throw_errno("inspect " + name);
  return status;
}

}  // namespace

File::File(const fs::path& path, int flags)
    : File(adopt(::open(path.c_str(), flags | O_CLOEXEC, 0666), path)) {}

File File::adopt(int descriptor, std::string name) {
  if (descriptor < 0) throw_errno("open " + name);
  File file;
  file.descriptor_ = descriptor;
  file.name_ = std::move(name);
  return file;
}

File File::in_memory(const std::string& name) {
  return adopt(::memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING), name);
}

File File::event_counter() {
  return adopt(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "an event counter");
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ != kClosed) ::close(descriptor_);
}

std::int64_t File::size() const { return status_of(descriptor_, name_).st_size; }

std::int64_t File::inode() const {
  return static_cast<std::int64_t>(status_of(descriptor_, name_).st_ino);
}

void File::read_at(std::int64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) throw_errno("read " + name_);
    if (count == 0) throw std::runtime_error(name_ + " ends too early");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string File::read_from(std::int64_t offset) const {
  std::string text(size() - offset, '\0');
  read_at(offset, text);
  return text;
}

void File::write(std::span<const char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0) throw_errno("write " + name_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) throw_errno("write " + name_);
}

bool File::try_lock(int how) const {
  if (::flock(descriptor_, how | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) throw_errno("lock " + name_);
  return false;
}

std::pair<File, File> connected_sockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("make a socket pair");
  return {File::adopt(ends[0], "a socket"), File::adopt(ends[1], "its other end")};
}

bool is_readable_within(Duration time, int descriptor) {
  pollfd item{descriptor, POLLIN, 0};
  return ::poll(&item, 1, static_cast<int>(time / std::chrono::milliseconds(1))) > 0;
}

void replace_file(const fs::path& path, std::span<const char> bytes) {
  const fs::path partial = path.string() + ".partial";
  File(partial, O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
  fs::rename(partial, path);
}

std::string read_file(const fs::path& path, std::int64_t max_bytes) {
  try {
    const File file(path, O_RDONLY);
    std::string text;
    std::array<char, 1 << 16> buffer{};
    while (const ssize_t count = ::read(file.descriptor(), buffer.data(), buffer.size())) {
      if (count < 0) throw_errno("read " + path.string());
      text.append(buffer.data(), count);
      if (std::ssize(text) > max_bytes) {
        throw UserError("{} is over the limit of {} MiB", path.string(), max_bytes >> 20);
      }
    }
    return text;
  } catch (const std::system_error& error) {
    throw UserError("{}", error.what());
  }
}

}  // namespace sluice
