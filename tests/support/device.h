#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>

#include "gpu/gpu.h"
#include "model/tensors/gpu_libraries.h"

namespace sluice {

// scripts/gpu-check runs the tests that are tagged [device] with SLUICE_TEST_DEVICE set to "cuda"
// or "strict". That device is loaded before main, and so before any use of LibTorch.
inline const bool kTestsAGpu = [] {
  const char* device = std::getenv(gpu::kTestDeviceVariable);
  if (device == nullptr || *device == '\0' || device == std::string_view("cpu")) return false;
  load_gpu_libraries();
  return true;
}();

// Returns whether there is a device for each of so many ranks, or the tests run on the CPU.
inline bool has_devices_for(int ranks) {
  return !kTestsAGpu || std::ssize(gpu::backend().survey().cards) >= ranks;
}

inline std::optional<int> test_gpu() { return kTestsAGpu ? std::optional(0) : std::nullopt; }

}  // namespace sluice
