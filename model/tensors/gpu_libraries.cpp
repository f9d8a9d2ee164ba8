#include "model/tensors/gpu_libraries.h"

#include <ATen/Context.h>

#include "gpu/gpu.h"

namespace sluice {

void load_gpu_libraries() {
  gpu::backend().load_libtorch();
  // Some containers turn TF32 on through the environment, which would round float32 to 10 bits.
  at::globalContext().setAllowTF32CuBLAS(false);
  // By default, cuBLAS may add up the parts of a deep matmul in bfloat16.
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
}

}  // namespace sluice
