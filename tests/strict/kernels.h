#pragma once

#include "gpu/decode_problem.h"
#include "kernels/row_kernel.h"

// The sources of Sluice's CUDA kernels, under emulation. They throw if their arguments point
// anywhere but to the calling thread's card, or if CUDA would refuse their grid.
namespace sluice::strict {

void emulate(kernels::RowKernel kernel, kernels::Extent extent);
void emulate(gpu::DecodeProblem problem, bool bfloat16);

}  // namespace sluice::strict
