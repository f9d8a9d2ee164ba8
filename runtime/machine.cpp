#include "runtime/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>

#include <algorithm>
#include <fstream>

namespace sluice {

bool has_native_bfloat16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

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

std::int64_t memory_bytes() {
  const std::int64_t physical = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  std::int64_t container = 0;
  const bool limited = static_cast<bool>(std::ifstream("/sys/fs/cgroup/memory.max") >> container);
  return limited ? std::min(physical, container) : physical;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace sluice
