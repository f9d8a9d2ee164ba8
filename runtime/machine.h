#pragma once

#include <cstdint>
#include <string>

namespace sluice {

// Whether the CPU multiplies bfloat16 in hardware. Emulated, it is slower than float32.
bool has_native_bfloat16();

int cpu_count();  // That this process may use.
std::int64_t memory_bytes();
std::string host_name();

void allow_many_descriptors();  // Each peer takes a few, and the usual soft limit is 1,024.

}  // namespace sluice
