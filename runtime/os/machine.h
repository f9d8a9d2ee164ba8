#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

// What this process may use, within the limits of its container or job.
int cpu_count();
std::int64_t memory_bytes();
int schedulable_cpus();  // Those that it may run on, which is what OpenMP counts.

std::string host_name();
std::string unique_word();  // 16 random hexadecimal digits.

// What CUDA_VISIBLE_DEVICES must be for a child to see just these of this process's GPUs.
std::string visible_devices(const std::vector<int>& gpus);

void allow_many_descriptors();  // Each peer takes a few, and the usual soft limit is 1,024.

}  // namespace sluice
