// For LD_PRELOAD. With FAULT="stop|full|unlockable CALL TEXT", the first CALL on a path that has
// TEXT in it, once the file FAULT_TRIGGER exists, stops its process, finds the disk full, or finds
// that it has no locks. A large recv has the path "bulk".

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>

namespace {

std::string path_of(int descriptor) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
}
std::string path_of(const char* path) { return path; }

bool strikes(const char* call, auto file) {
  // This much allocates nothing, since a sanitizer gets here before it has an allocator.
  const char* trigger = std::getenv("FAULT_TRIGGER");
  if (trigger == nullptr || ::access(trigger, F_OK) != 0) return false;
  std::string effect;
  std::string wanted_call;
  std::string text;
  std::istringstream(std::getenv("FAULT")) >> effect >> wanted_call >> text;
  if (call != wanted_call || (path_of(file) + "$").find(text) == std::string::npos) return false;
  if (::unlink(trigger) != 0) return false;
  if (effect == "stop") static_cast<void>(std::raise(SIGSTOP));
  errno = effect == "full" ? ENOSPC : ENOLCK;
  return effect != "stop";
}

template <class Result, class... Arguments>
Result intercept(const char* call, Arguments... arguments) {
  if (strikes(call, std::get<0>(std::tie(arguments...)))) return -1;
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, call))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" {
ssize_t write(int file, const void* bytes, size_t size) {
  return intercept<ssize_t>("write", file, bytes, size);
}
ssize_t recv(int socket, void* bytes, size_t size, int flags) {
  if (size > 1 << 16) static_cast<void>(strikes("recv", "bulk"));
  using Receive = ssize_t (*)(int, void*, size_t, int);
  return reinterpret_cast<Receive>(::dlsym(RTLD_NEXT, "recv"))(socket, bytes, size, flags);
}
int flock(int file, int how) { return intercept<int>("flock", file, how); }
int fsync(int file) { return intercept<int>("fsync", file); }
int fstat(int file, struct stat* status) { return intercept<int>("fstat", file, status); }
int fstat64(int file, struct stat* status) { return intercept<int>("fstat", file, status); }
int mkdir(const char* path, mode_t mode) { return intercept<int>("mkdir", path, mode); }
int rename(const char* from, const char* to) { return intercept<int>("rename", from, to); }
int unlinkat(int folder, const char* name, int flags) {
  return intercept<int>("unlinkat", folder, name, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
