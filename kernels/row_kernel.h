#pragma once

#include <variant>

#include "kernels/adamw.h"
#include "kernels/layer.h"
#include "kernels/softmax.h"

namespace sluice::kernels {

using RowKernel = std::variant<Norm, NormBackward, Rotate, Swiglu, SwigluBackward, SoftmaxMass,
                               SoftmaxEntropy, SoftmaxBackward, AdamWUpdate>;

}  // namespace sluice::kernels
