#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

int cpu_count();  // That this process may use.
std::int64_t memory_bytes();
std::string host_name();
std::string unique_word();  // 16 random hexadecimal digits.

// What CUDA_VISIBLE_DEVICES must be for a child to see just these of this process's GPUs.
std::string visible_devices(const std::vector<int>& gpus);

void allow_many_descriptors();  // Each peer takes a few, and the usual soft limit is 1,024.

}  // namespace sluice
