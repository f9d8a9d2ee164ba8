#pragma once

#include <variant>

#include "kernels/adamw.h"
#include "kernels/delta_step.h"
#include "kernels/draw.h"
#include "kernels/fused_qkv.h"
#include "kernels/layer.h"
#include "kernels/softmax.h"

namespace sluice::kernels {

// The closed set of row kernels (see rows.h), which both the CPU and the GPU can run.
using RowKernel =
    std::variant<Norm, AddNorm, NormBackward, Rotate, FusedQkv, Swiglu, SwigluBackward, SoftmaxMass,
                 SoftmaxEntropy, SoftmaxBackward, Draw, AdamWUpdate, ConvStep, DeltaStep>;

// Returns the name under which `model.disable_kernels` turns this kernel off.
inline Kernel kind_of(const RowKernel& kernel) {
  return std::visit([](const auto& chosen) { return chosen.kKernel; }, kernel);
}

}  // namespace sluice::kernels
