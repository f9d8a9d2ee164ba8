#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

// Facts about the machine that this process runs on.

// These two functions return what this process may use, within the limits of its container or job.
int cpu_count();
std::int64_t memory_bytes();
int schedulable_cpus();  // Counts the CPUs in this process's affinity mask, as OpenMP does.

std::string host_name();
std::string unique_word();  // Returns 16 random hexadecimal digits.

// Returns the CUDA_VISIBLE_DEVICES with which a child sees only the given GPUs of this process.
std::string visible_devices(const std::vector<int>& gpus);

// Raises the soft limit on open files. Each peer takes a few, and the usual limit is 1,024.
void allow_many_descriptors();

}  // namespace sluice
