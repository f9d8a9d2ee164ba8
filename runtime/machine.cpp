#include "runtime/machine.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace sluice {

int cpu_count() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
}

void allow_many_descriptors() {
  constexpr rlim_t kPlenty = 1 << 16;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kPlenty));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// A container, or a job's scheduler, may limit any control group above this process.
std::int64_t memory_bytes() {
  std::int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  std::string membership;
  std::getline(std::ifstream("/proc/self/cgroup"), membership);
  std::filesystem::path group = "/sys/fs/cgroup";
  for (const auto& part :
       std::filesystem::path(membership.starts_with("0::") ? membership.substr(3) : "/")) {
    group /= part.relative_path();
    if (std::int64_t limit = 0; std::ifstream(group / "memory.max") >> limit)
      bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::string visible_devices(const std::vector<int>& gpus) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return fmt::to_string(fmt::join(gpus, ","));
  std::istringstream all(visible);
  std::vector<std::string> chosen;
  std::string device;
  for (int index = 0; std::getline(all, device, ','); ++index) {
    if (std::ranges::count(gpus, index) > 0) chosen.push_back(device);
  }
  return fmt::to_string(fmt::join(chosen, ","));
}

std::string unique_word() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace sluice
