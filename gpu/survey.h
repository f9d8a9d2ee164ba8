#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/wire/fields.h"

// Describes a host's GPUs, driver and CUDA libraries, without needing CUDA's headers.
namespace sluice::gpu {

struct DeviceProperties {
  std::string name;
  int capability = 0;  // The compute capability, such as 80 for sm_80.
  std::int64_t free_bytes = 0;
  WIRE_FIELDS(name, capability, free_bytes);
};

inline constexpr int kMinCapability = 80;

inline constexpr auto kTestDeviceVariable = "SLUICE_TEST_DEVICE";

// Returns the name of the strict device (an emulated GPU; see tests/strict/) if a test has put one
// in CUDA's place, and otherwise an empty name.
inline std::string_view strict_device() {
  const char* name = std::getenv(kTestDeviceVariable);
  return name != nullptr && std::string_view(name).starts_with("strict") ? name : "";
}

// Without one of these files there is no NVIDIA driver, on Linux or under WSL.
inline bool has_driver() {
  return !strict_device().empty() || std::filesystem::exists("/dev/nvidiactl") ||
         std::filesystem::exists("/dev/dxg");
}

// The GPUs that a process can see, numbered according to CUDA_VISIBLE_DEVICES.
struct Survey {
  std::vector<DeviceProperties> cards;
  std::string why_none{};
  WIRE_FIELDS(cards, why_none);
};

// A version is empty if that component is absent.
struct Versions {
  std::string cuda;
  std::string driver;  // The newest CUDA version that the driver supports.
  std::string nccl;
  WIRE_FIELDS(cuda, driver, nccl);
};

}  // namespace sluice::gpu
