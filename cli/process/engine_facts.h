#pragma once

#include <string>

#include "gpu/survey.h"

namespace sluice {

// What `sluice-engine facts` answers with, for `sluice doctor`.
struct EngineFacts {
  std::string libtorch;  // That it was built against.
  gpu::Versions gpu;
  std::string cuda_error{};  // Why LibTorch's CUDA half does not load.
  WIRE_FIELDS(libtorch, gpu, cuda_error);
};

}  // namespace sluice
