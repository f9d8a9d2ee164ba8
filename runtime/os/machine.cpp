// Reports this machine's CPUs, memory, GPUs and name, within the limits that are set on this
// process.

#include "runtime/os/machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace sluice {
namespace {

// A container, or a job's scheduler, may limit any control group above this process. Returns the
// folders of those groups, in cgroups v2 and in the v1 hierarchy for `controller`.
std::vector<std::filesystem::path> control_groups(const std::string& controller) {
  std::vector<std::filesystem::path> groups;
  std::ifstream lines("/proc/self/cgroup");
  for (std::string id, names, path; std::getline(lines, id, ':') &&
                                    std::getline(lines, names, ':') && std::getline(lines, path);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos)
      continue;
    std::filesystem::path group = "/sys/fs/cgroup/" + names;
    for (const auto& part : std::filesystem::path(path))
      groups.push_back(group /= part.relative_path());
  }
  return groups;
}

}  // namespace

int cpu_count() {
  double count = schedulable_cpus();
  for (const std::filesystem::path& group : control_groups("cpu")) {
    double quota = 0;
    double period = 0;
    const bool is_set = std::ifstream(group / "cpu.max") >> quota >> period ||
                        (std::ifstream(group / "cpu.cfs_quota_us") >> quota &&
                         std::ifstream(group / "cpu.cfs_period_us") >> period);
    if (is_set && quota > 0) count = std::min(count, std::ceil(quota / period));
  }
  return static_cast<int>(count);
}

int schedulable_cpus() {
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

std::int64_t memory_bytes() {
  std::int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : control_groups("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::int64_t limit = 0; std::ifstream(group / name) >> limit)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

// Returns a child's CUDA_VISIBLE_DEVICES. `gpus` are indices among the devices that this process
// sees.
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
