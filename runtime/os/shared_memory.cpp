// Publishes bytes to other processes in sealed memfd files, which readers open through /proc and
// lock with flock. A file is reused for new bytes once no reader has it locked. Its edition counter
// tells a reader whether it still holds the bytes that a handle names.

#include "runtime/os/shared_memory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

constexpr int kSeals = F_SEAL_GROW | F_SEAL_SHRINK;
// The edition counter precedes the data. Giving it a whole page keeps the data aligned.
constexpr std::size_t kEditionBytes = 4096;

std::int64_t edition_of(const File& file) {
  std::array<char, sizeof(std::int64_t)> bytes{};
  file.read_at(0, bytes);
  return std::bit_cast<std::int64_t>(bytes);
}

// The mapping keeps the file open, and thereby keeps the file's lock.
std::shared_ptr<char> map_whole(const std::shared_ptr<File>& file, int protection) {
  const auto size = static_cast<std::size_t>(file->size());
  void* start = ::mmap(nullptr, size, protection, MAP_SHARED | MAP_POPULATE, file->descriptor(), 0);
  if (start == MAP_FAILED) throw_errno("map shared memory");
  return {static_cast<char*>(start), [size, file](char* address) { ::munmap(address, size); }};
}

// Returns whether errno means that the descriptor is closed or reused for a socket, or that its
// process is dead. A dead process that has not been reaped gives EACCES, as does a live process
// that may not be read, so /proc/PID/exe tells the two apart.
bool is_gone(const SharedHandle& handle) {
  if (errno != EACCES) return errno == ENOENT || errno == ENXIO || errno == ESRCH;
  std::error_code error;
  static_cast<void>(fs::read_symlink(fmt::format("/proc/{}/exe", handle.pid), error));
  errno = EACCES;
  return error == std::errc::no_such_file_or_directory;
}

// One core cannot use all of the memory's bandwidth, so a large copy is cut into a few parts.
void copy_in_parallel(std::span<const char> from, char* to) {
  constexpr std::size_t kLeastPart = 32 << 20;
  constexpr std::size_t kMostParts = 4;
  const std::size_t part = std::max(kLeastPart, (from.size() / kMostParts) + 1);
  std::vector<std::jthread> helpers;
  for (; from.size() > part; from = from.subspan(part), to += part)
    helpers.emplace_back([=] { std::ranges::copy(from.first(part), to); });
  std::ranges::copy(from, to);
}

}  // namespace

SharedMemorySegment::SharedMemorySegment(std::size_t size)
    : file_(std::make_shared<File>(File::in_memory("sluice-weights"))) {
  if (::ftruncate(file_->descriptor(), kEditionBytes + size) != 0 ||
      ::fcntl(file_->descriptor(), F_ADD_SEALS, kSeals) != 0) {
    throw_errno("make shared memory");
  }
}

SharedHandle SharedMemorySegment::handle() const {
  return {::getpid(), file_->descriptor(), file_->inode(), edition_};
}

// Writing to the file spares a launch the wait for a mapping.
void SharedMemorySegment::write(std::size_t offset, std::span<const char> bytes) {
  if (memory_) return copy_in_parallel(bytes, memory().subspan(offset).data());
  if (::lseek(file_->descriptor(), kEditionBytes + offset, SEEK_SET) < 0) throw_errno("seek");
  file_->write(bytes);
}

std::span<char> SharedMemorySegment::memory() {
  if (!memory_) memory_ = map_whole(file_, PROT_READ | PROT_WRITE);
  return {memory_.get() + kEditionBytes, file_->size() - kEditionBytes};
}

void SharedMemorySegment::withdraw() {
  // No handle has this edition yet.
  *reinterpret_cast<std::int64_t*>(memory().data() - kEditionBytes) = edition_ + 1;
}

// A reader that comes after the lock was tried finds an edition other than its handle's.
bool SharedMemorySegment::renew() {
  withdraw();
  if (!file_->try_lock(LOCK_EX)) return false;
  ++edition_;
  return file_->try_lock(LOCK_UN);
}

std::optional<Frame> map_publication(const SharedHandle& handle) {
  const std::string path = fmt::format("/proc/{}/fd/{}", handle.pid, handle.descriptor);
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && is_gone(handle)) return std::nullopt;
  const auto file = std::make_shared<File>(File::adopt(descriptor, path));
  if (file->inode() != handle.inode || ::fcntl(descriptor, F_GET_SEALS) != kSeals ||
      !file->try_lock(LOCK_SH) || edition_of(*file) != handle.edition) {
    return std::nullopt;
  }
  const std::shared_ptr<char> memory = map_whole(file, PROT_READ);
  return Frame({memory.get() + kEditionBytes, file->size() - kEditionBytes}, memory);
}

}  // namespace sluice
