#pragma once

namespace sluice {

// Loads LibTorch's code for the GPU, and makes its matmuls accumulate in float32. Call this before
// the first use of LibTorch.
void load_gpu_libraries();

}  // namespace sluice
