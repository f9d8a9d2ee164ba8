#pragma once

namespace sluice {

// Loads LibTorch's code for the GPU, and makes its matrix products keep their sums in float32.
// Call it before the first use of LibTorch.
void load_gpu_libraries();

}  // namespace sluice
