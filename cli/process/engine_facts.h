#pragma once

#include <string>

#include "gpu/survey.h"

namespace sluice {

// The versions that `sluice-engine facts` reports to `sluice doctor`.
struct EngineFacts {
  std::string libtorch;  // The LibTorch version that the engine was built against.
  gpu::Versions gpu;
  std::string cuda_error{};  // The reason why LibTorch's CUDA libraries do not load, if any.
  WIRE_FIELDS(libtorch, gpu, cuda_error);
};

}  // namespace sluice
